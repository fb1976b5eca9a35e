//! Guesses which name was meant.

/// Comparing takes time in the square of the length, and nobody types a longer name.
const LONGEST: usize = 256;

/// `; did you mean "name"?` if one of `known` is close to `typed`, and otherwise nothing.
///
/// ```
/// use halvik_base::did_you_mean;
///
/// assert_eq!(did_you_mean("Vulcan", ["gl", "vulkan"]), "; did you mean \"vulkan\"?");
/// assert_eq!(did_you_mean("mian", ["main", "mean"]), "; did you mean \"main\"?");
/// assert_eq!(did_you_mean("cuda", ["gl", "vulkan"]), "");
/// ```
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (lower, length) = (typed.to_lowercase(), typed.chars().count());
    let most = (length / 3).min(6);
    let near = |name: &&str| length <= LONGEST && name.chars().count().abs_diff(length) <= most;
    let edits = |name: &'a str| (strsim::osa_distance(&lower, &name.to_lowercase()), name);
    match known.into_iter().filter(near).map(edits).min_by_key(|&(edits, _)| edits) {
        Some((edits, name)) if edits <= most => format!("; did you mean {name:?}?"),
        _ => String::new(),
    }
}
