//! `halvik-bench-mpi MODULE ELEMENTS CALLS` does what `../plain.c` does, by calling a module.

use std::time::Instant;

use halvik::channel::World;
use halvik::{LoadOptions, Result, Tensor};

const WARM_UP: usize = 5;

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().collect();
    let [elements, calls] = [2, 3].map(|at| args[at].parse::<usize>().expect("a count"));
    let (world, context) =
        (World::join()?, LoadOptions::new().device("local-task").load(&args[1])?);
    let (main, (rank, count)) =
        (context.only_function()?, (world.rank() as usize, world.count() as usize));
    let data: Vec<_> = (0..elements).map(|at| (at % 1000 + rank) as f32).collect();
    let arguments = [Tensor::from_slice(&context.devices()[0], &[elements as u64], &data)?.into()];

    let time = |_| {
        let start = Instant::now();
        main.call(&arguments).map(|_| start.elapsed().as_secs_f64())
    };
    let times = (0..WARM_UP + calls).map(time).collect::<Result<Vec<_>>>()?;
    if rank == 0 {
        times[WARM_UP..].iter().for_each(|seconds| println!("{seconds}"));
    }
    let sums = main.call(&arguments)?[0].as_tensor()?.to_vec::<f32>()?;
    let expected = (0..elements).map(|at| (at % 1000 * count + count * (count - 1) / 2) as f32);
    assert!(expected.eq(sums), "the sums are wrong");
    Ok(())
}
