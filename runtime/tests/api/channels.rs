//! Collectives among ranks on different devices.

use std::time::Duration;

use halvik::channel::{Channel, ChannelProvider, Collective, LocalRank, Operation, Reduction};
use halvik::{Canceller, Code, Context, ElementType, Tensor, Value};

use crate::{compile, compile_for, devices};

/// Runs `rank` for each of three ranks at once.
fn on_three_ranks<T: Send>(rank: impl Fn(usize, LocalRank) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let ranks = LocalRank::group(3).into_iter().enumerate();
        let rank = &rank;
        let threads: Vec<_> =
            ranks.map(|(index, it)| scope.spawn(move || rank(index, it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

const PROGRAM: &str = "
    func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<9xf32>, tensor<1xf32>, index) {
      %all = flow.channel.default : !flow.channel
      %squares = arith.mulf %x, %x : tensor<3xf32>
      %three = tensor.empty() : tensor<3xf32>
      %nine = tensor.empty() : tensor<9xf32>
      %one = tensor.empty() : tensor<1xf32>
      %sums = flow.collective.all_reduce sum, f32, %three, %squares, %all
          : (tensor<3xf32>, tensor<3xf32>, !flow.channel) -> %three as tensor<3xf32>
      %others = arith.subf %sums, %squares : tensor<3xf32>
      %gathered = flow.collective.all_gather f32, %nine, %x, %all
          : (tensor<9xf32>, tensor<3xf32>, !flow.channel) -> %nine as tensor<9xf32>
      %greatest = flow.collective.reduce_scatter maximum, f32, %one, %x, %all
          : (tensor<1xf32>, tensor<3xf32>, !flow.channel) -> %one as tensor<1xf32>
      %rank = flow.channel.rank %all : index
      return %others, %gathered, %greatest, %rank
          : tensor<3xf32>, tensor<9xf32>, tensor<1xf32>, index
    }";

#[test]
fn a_program_runs_as_three_ranks_on_three_devices() {
    const INPUTS: [[f32; 3]; 3] = [[1.0, 8.0, 3.0], [4.0, 5.0, 6.0], [7.0, 2.0, -9.0]];
    let (module, devices) = (compile(PROGRAM, &[]), devices());
    on_three_ranks(|rank, provider| {
        let builder = Context::builder()
            .device(&devices[rank])
            .module(module.on(&devices[rank]))
            .channels(provider);
        let main = builder.build().unwrap().only_function().unwrap();
        let column = |at: usize| INPUTS.iter().map(move |input| input[at]);
        let others =
            [0, 1, 2].map(|at| column(at).map(|x| x * x).sum::<f32>() - INPUTS[rank][at].powi(2));
        for _ in 0..3 {
            let x = Tensor::from_slice(&devices[rank], &[3], &INPUTS[rank]).unwrap();
            let results = main.call(&[x.into()]).unwrap();
            let read = |at: usize| results[at].as_tensor().unwrap().to_vec::<f32>().unwrap();
            assert_eq!(read(0), others);
            assert_eq!(read(1), INPUTS.concat());
            assert_eq!(read(2), [column(rank).fold(f32::MIN, f32::max)]);
            assert!(matches!(results[3], Value::I64(found) if found == rank as i64));
        }
    });
}

#[test]
fn a_rank_that_has_gone_fails_the_others() {
    let [device, ..] = devices();
    let provider = LocalRank::group(3).remove(0);
    let builder = Context::builder()
        .device(&device)
        .module(compile(PROGRAM, &[]).on(&device))
        .channels(provider);
    let x = Tensor::from_slice(&device, &[3], &[0.0_f32; 3]).unwrap();
    let error = builder.build().unwrap().only_function().unwrap().call(&[x.into()]).unwrap_err();
    assert_eq!(error.code(), Code::Aborted);
    assert!(error.message().contains("rank 1 ended"), "{error}");
}

fn exchange(
    channel: &dyn Channel,
    operation: Operation,
    count: u64,
    data: &[i8],
) -> Option<Vec<i8>> {
    let collective = Collective::new(operation, ElementType::SI8, count);
    let sent = collective.bytes_sent(channel.rank(), channel.count()) as usize;
    let received = channel.collective(&collective, bytemuck::cast_slice(&data[..sent])).unwrap();
    received.map(bytemuck::cast_vec)
}

#[test]
fn each_collective_gives_each_rank_its_share() {
    use {Operation::*, Reduction::*};
    const DATA: [[i8; 3]; 3] = [[1, 2, 3], [-4, 5, 6], [7, 8, 100]];
    let ring = |rank: u32| SendReceive {
        target: (rank < 2).then_some(rank + 1),
        source: rank.checked_sub(1),
    };
    let shares = on_three_ranks(|index, provider| {
        let (channel, rank) = (provider.channel("").unwrap(), index as u32);
        let pair = [Send(2), SendReceive { target: None, source: None }, Receive(0)][index];
        [
            AllReduce(Product),
            AllReduce(Minimum),
            Reduce(Average, 1),
            AllToAll,
            Broadcast(2),
            ring(rank),
            pair,
        ]
        .map(|operation| exchange(&*channel, operation, 3, &DATA[index]))
    });
    let expected: [[Option<[i8; 3]>; 3]; 7] = [
        [Some([-28, 80, (3 * 6 * 100) as i8]); 3],
        [Some([-4, 2, 3]); 3],
        [None, Some([1, 5, 36]), None],
        [Some([1, -4, 7]), Some([2, 5, 8]), Some([3, 6, 100])],
        [Some(DATA[2]), Some(DATA[2]), None],
        [Some([0; 3]), Some(DATA[0]), Some(DATA[1])],
        [None, Some([0; 3]), Some(DATA[0])],
    ];
    for (step, by_rank) in expected.into_iter().enumerate() {
        for (rank, share) in by_rank.into_iter().enumerate() {
            assert_eq!(shares[rank][step], share.map(Vec::from), "step {step}, rank {rank}");
        }
    }
}

#[test]
fn a_split_orders_ranks_by_key_and_leaves_out_those_with_no_color() {
    let seen = on_three_ranks(|index, provider| {
        let color = (index != 1).then_some(7);
        let part = provider.channel("").unwrap().split(color, -(index as i32)).unwrap()?;
        Some((part.rank(), exchange(&*part, Operation::AllGather, 1, &[index as i8]).unwrap()))
    });
    assert_eq!(seen, [Some((1, vec![2, 0])), None, Some((0, vec![2, 0]))]);
}

#[test]
fn a_split_that_waits_for_another_rank_stops() {
    let source = "
        func.func @main() -> index {
          %all = flow.channel.default : !flow.channel
          %zero = arith.constant 0 : index
          %part = flow.channel.split %all, %zero, %zero : !flow.channel -> !flow.channel
          %count = flow.channel.count %part : index
          return %count : index
        }";
    let (module, mut ranks) = (compile_for("local", source, &[]), LocalRank::group(2));
    let (other, device) = (ranks.remove(1), halvik::drivers().open("local-sync").unwrap());
    let builder = Context::builder().device(&device).module(&module).channels(ranks.remove(0));
    let (main, canceller) = (builder.build().unwrap().only_function().unwrap(), Canceller::new());
    // Each call opens a channel, and so does the other rank.
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| main.prepare().canceller(&canceller).run::<i64>());
        other.channel("").unwrap().receive(0).unwrap();
        canceller.cancel();
        assert_eq!(waiting.join().unwrap().unwrap_err().code(), Code::Cancelled);
    });
    std::thread::scope(|scope| {
        scope.spawn(|| other.channel("").unwrap().split(Some(0), 0).unwrap());
        assert_eq!(main.prepare().run::<i64>().unwrap(), 2);
    });
    let late = main.prepare().timeout(Duration::from_millis(20)).run::<i64>();
    assert_eq!(late.unwrap_err().code(), Code::DeadlineExceeded);
}
