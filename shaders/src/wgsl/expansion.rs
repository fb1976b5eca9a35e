//! Bounds the work of naga's constant evaluator before it starts.
//!
//! It copies a constant as a tree at each use, so twenty constants that each hold the one before
//! twice become millions of expressions. This finds an upper bound on the size of each tree.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::declarations::MAX_TYPE_DEPTH;
use super::outline::{Builds, Call, Outline, is_name};

/// The most parts of constants, counted again at each use.
const MAX_PARTS: u64 = 1 << 20;
/// The most tokens of a function. naga's time to read one grows with the square of its length.
const MAX_FUNCTION_TOKENS: usize = 100_000;

/// An upper bound on a value. The default is a scalar's.
#[derive(Clone, Default)]
struct Extent {
    /// The parts of the value, then of its largest member, and so on inwards. The last also bounds
    /// all that is inside it.
    levels: Vec<u64>,
    /// The zero values of arrays and structs in it, whose size only naga knows.
    zeros: u64,
}

impl Extent {
    fn parts(&self, level: usize) -> u64 {
        self.levels.get(level).or(self.levels.last()).copied().unwrap_or(1)
    }

    fn cover(&mut self, other: &Self) {
        let depth = self.levels.len().max(other.levels.len());
        self.levels = (0..depth).map(|level| self.parts(level).max(other.parts(level))).collect();
        self.zeros = self.zeros.max(other.zeros);
    }

    fn take_member(&mut self) {
        if self.levels.len() > 1 {
            self.levels.remove(0);
        }
    }
}

#[derive(Clone, Default)]
struct Meaning {
    extent: Extent,
    is_constant: bool,
}

/// The place at which a limit is passed, and what to say about it.
type Excess = (Range<usize>, String);

struct Walk<'a> {
    outline: &'a Outline<'a>,
    names: HashMap<&'a str, Meaning>,
    parts: u64,
    zeros: u64,
}

/// Gives the number of times that the zero value of an array or a struct may be written out.
pub(super) fn check(outline: &Outline<'_>) -> Result<u64, Excess> {
    let mut functions = outline.declarations.iter().filter(|it| it.keyword == "fn");
    if let Some(long) = functions.find(|it| it.rest.len() > MAX_FUNCTION_TOKENS) {
        let message = format!("this function has over {MAX_FUNCTION_TOKENS} tokens");
        return Err((outline.place(long.rest.start - 1), message));
    }
    let mut walk = Walk { outline, names: HashMap::new(), parts: 0, zeros: 0 };
    let mut done = HashSet::new();
    for declaration in constants_in_order(outline).into_iter().map(|at| &outline.declarations[at]) {
        let extent = walk.extent(declaration.rest.clone())?;
        walk.names.insert(declaration.name, Meaning { extent, is_constant: true });
        done.insert(declaration.rest.end);
    }
    // For each open brace, what the names that were declared since then meant before.
    let (mut scopes, mut start) = (Vec::<Vec<_>>::new(), 0);
    for end in (0..outline.len()).filter(|at| matches!(outline.token(*at), ";" | "{" | "}")) {
        let mut statement = std::mem::replace(&mut start, end + 1)..end;
        if !done.contains(&end) {
            let mut extent = walk.extent(statement.clone())?;
            let keyword =
                statement.find(|at| matches!(outline.token(*at), "const" | "let" | "var"));
            if let Some((keyword, scope)) = keyword.zip(scopes.last_mut()) {
                let name = outline.token(outline.after_template(keyword));
                let hidden = walk.names.remove(name).unwrap_or_default();
                // The scope of a `for` loop's variable ends before the enclosing brace.
                extent.cover(&hidden.extent);
                let is_constant = hidden.is_constant || outline.token(keyword) == "const";
                walk.names.insert(name, Meaning { extent, is_constant });
                scope.push((name, hidden));
            }
        }
        match outline.token(end) {
            "{" => scopes.push(Vec::new()),
            "}" => walk.names.extend(scopes.pop().into_iter().flatten().rev()),
            _ => {}
        }
    }
    Ok(walk.zeros)
}

/// The module's constants, each after those that it names. A chain can be too long for recursion.
fn constants_in_order(outline: &Outline<'_>) -> Vec<usize> {
    let declarations = &outline.declarations;
    let mut is_new: Vec<_> = declarations.iter().map(|it| it.keyword == "const").collect();
    let (mut order, mut path) = (Vec::new(), Vec::new());
    for root in 0..declarations.len() {
        if std::mem::take(&mut is_new[root]) {
            path.push((root, declarations[root].rest.clone()));
        }
        while let Some((current, rest)) = path.last_mut() {
            let words = rest.filter(|at| outline.token(at - 1) != ".");
            let mut named = words.filter_map(|at| outline.declared(outline.token(at)));
            match named.find(|next| std::mem::take(&mut is_new[*next])) {
                Some(next) => path.push((next, declarations[next].rest.clone())),
                None => {
                    order.push(*current);
                    path.pop();
                }
            }
        }
    }
    order
}

impl Walk<'_> {
    /// Of the largest operand in these tokens. No operator or function gives more than it takes.
    fn extent(&mut self, tokens: Range<usize>) -> Result<Extent, Excess> {
        let outline = self.outline;
        let (mut most, mut operand, mut at) = (Extent::default(), Extent::default(), tokens.start);
        while at < tokens.end {
            let token = outline.token(at);
            match (token, outline.closer(at), outline.call(at)) {
                ("[", Some(close), _) => {
                    self.extent(at + 1..close)?;
                    operand.take_member();
                    at = close;
                }
                (".", ..) if is_name(outline.token(at + 1)) => {
                    operand.take_member();
                    at += 1;
                }
                (_, closer, call) => {
                    most.cover(&operand);
                    (operand, at) = match (closer, call) {
                        (Some(close), _) if token == "(" => (self.extent(at + 1..close)?, close),
                        (_, Some(call)) => (self.call(call)?, call.close),
                        _ => (self.mention(at)?, at),
                    };
                }
            }
            at += 1;
        }
        most.cover(&operand);
        Ok(most)
    }

    fn mention(&mut self, at: usize) -> Result<Extent, Excess> {
        let meaning = self.names.get(self.outline.token(at)).cloned().unwrap_or_default();
        if meaning.is_constant {
            self.spend(meaning.extent.parts(0), at)?;
            self.zeros = self.zeros.saturating_add(meaning.extent.zeros);
        }
        Ok(meaning.extent)
    }

    fn call(&mut self, call: Call) -> Result<Extent, Excess> {
        self.extent(call.name + 1..call.open)?;
        let (mut largest, mut parts, mut zeros) = (Extent::default(), 1_u64, 0_u64);
        for argument in self.outline.arguments(call) {
            let extent = self.extent(argument)?;
            parts = parts.saturating_add(extent.parts(0));
            zeros = zeros.saturating_add(extent.zeros);
            largest.cover(&extent);
        }
        let whole = |parts| Ok(Extent { levels: vec![parts], zeros: 0 });
        match self.outline.builds(self.outline.token(call.name)) {
            None => Ok(largest),
            Some(Builds::Vector(_)) => whole(1 + 4),
            Some(Builds::Matrix) => whole(1 + 4 + 16),
            Some(Builds::Aggregate) if parts == 1 => {
                self.zeros = self.zeros.saturating_add(1);
                Ok(Extent { levels: Vec::new(), zeros: 1 })
            }
            Some(Builds::Aggregate) if largest.levels.len() > MAX_TYPE_DEPTH => {
                let message = format!("this value has over {MAX_TYPE_DEPTH} levels");
                Err((self.outline.place(call.name), message))
            }
            Some(Builds::Aggregate) => {
                // Abstract members are copied when their type is settled.
                self.spend(parts, call.name)?;
                let inner = (0..largest.levels.len().max(1)).map(|level| largest.parts(level));
                Ok(Extent { levels: [parts].into_iter().chain(inner).collect(), zeros })
            }
        }
    }

    fn spend(&mut self, parts: u64, at: usize) -> Result<(), Excess> {
        self.parts = self.parts.saturating_add(parts);
        if self.parts <= MAX_PARTS {
            return Ok(());
        }
        let message = format!(
            "constants and constructors have over {MAX_PARTS} parts, written out at each use; \
             keep large tables in a buffer"
        );
        Err((self.outline.place(at), message))
    }
}
