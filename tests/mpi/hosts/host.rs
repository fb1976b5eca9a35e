//! `mpi MODULE` does what `host.c` does, and `mpi FOLDER` takes part in each collective that
//! `FOLDER/cases.RANK` lists.
//!
//! A case is a line: `split COLOR KEY`, where -1 is no color; `whole`, which goes back to all ranks;
//! or `OPERATION REDUCTION RANK RANK TYPE COUNT`. Its data is the next in `FOLDER/in.RANK`, and
//! what it receives is appended to `FOLDER/out.RANK`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use halvik::Result;
use halvik::channel::{Collective, Operation, Reduction, World};

fn operation(name: &str, reduction: &str, ranks: [Option<u32>; 2]) -> Operation {
    let how = || match reduction {
        "sum" => Reduction::Sum,
        "product" => Reduction::Product,
        "minimum" => Reduction::Minimum,
        "maximum" => Reduction::Maximum,
        "average" => Reduction::Average,
        other => panic!("no reduction is named {other}"),
    };
    match (name, ranks) {
        ("all_gather", _) => Operation::AllGather,
        ("all_reduce", _) => Operation::AllReduce(how()),
        ("all_to_all", _) => Operation::AllToAll,
        ("broadcast", [Some(root), _]) => Operation::Broadcast(root),
        ("reduce", [Some(root), _]) => Operation::Reduce(how(), root),
        ("reduce_scatter", _) => Operation::ReduceScatter(how()),
        ("send", [Some(to), _]) => Operation::Send(to),
        ("receive", [Some(from), _]) => Operation::Receive(from),
        ("send_receive", [target, source]) => Operation::SendReceive { target, source },
        _ => panic!("no operation is {name} with {ranks:?}"),
    }
}

fn sum(module: &Path) -> Result<()> {
    let (world, model) = (World::join()?, halvik::load(module)?);
    let sums: Vec<f32> = model.only_function()?.input(&[world.rank() as f32 + 1.0; 2]).run()?;
    println!("{} {} {}", world.rank(), world.count(), sums[1]);
    Ok(())
}

fn run(folder: &Path) -> Result<()> {
    let world = World::join()?;
    let file = |name| folder.join(format!("{name}.{}", world.rank()));
    let (mut input, mut output) = (File::open(file("in"))?, File::create(file("out"))?);
    let whole = world.channel()?;
    let mut channel = whole.clone();
    for case in fs::read_to_string(file("cases"))?.lines() {
        match case.split(' ').collect::<Vec<_>>()[..] {
            ["whole"] => channel = whole.clone(),
            ["split", color, key] => {
                let part = channel.split(color.parse().ok(), key.parse().unwrap())?;
                assert_eq!(part.is_none(), color == "-1");
                channel = part.unwrap_or(channel);
            }
            [name, reduction, first, second, element_type, count] => {
                let operation =
                    operation(name, reduction, [first, second].map(|it| it.parse().ok()));
                let collective =
                    Collective::new(operation, element_type.parse()?, count.parse().unwrap());
                let mut data =
                    vec![0; collective.bytes_sent(channel.rank(), channel.count()) as usize];
                input.read_exact(&mut data)?;
                output.write_all(&channel.collective(&collective, &data)?.unwrap_or_default())?;
            }
            _ => panic!("{case:?} is no case"),
        }
    }
    Ok(())
}

fn main() {
    let path = PathBuf::from(std::env::args_os().nth(1).unwrap());
    if let Err(error) = if path.is_dir() { run(&path) } else { sum(&path) } {
        _ = std::io::stderr().write_all(format!("error: {error}\n").as_bytes());
        std::process::exit(1);
    }
}
