//! `host MODULE DEVICE LENGTH [SCOPE=]FILE...` prints what `main` makes of LENGTH ones.

use halvik::{LoadOptions, Result, Value};

fn run(args: &[String]) -> Result<Vec<f32>> {
    let mut options = LoadOptions::new();
    if !args[1].is_empty() {
        options = options.device(&args[1]);
    }
    for weights in &args[3..] {
        options = match weights.split_once('=') {
            Some((scope, file)) => options.scoped_parameters(scope, file),
            None => options.parameters(weights),
        };
    }
    let ones = vec![1.0_f32; args[2].parse().unwrap()];
    let (sum, _): (_, Value) = options.load(&args[0])?.function("main")?.input(&ones).run()?;
    Ok(sum)
}

fn main() {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(sum) => sum.iter().for_each(|it| print!("{it} ")),
        Err(error) => {
            eprintln!("error: {error}");
            std::process::exit(1);
        }
    }
}
