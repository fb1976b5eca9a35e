//! Tracks a ball through a video, on two devices at once: while the GPU finds it in one frame, the
//! CPU prepares the next.
//!
//! `cargo run -p halvik-examples --bin pipeline`

use std::sync::mpsc;
use std::thread;

use halvik::{LoadOptions, Module, Result, Tensor};

const HEIGHT: i32 = 32;
const WIDTH: i32 = 64;
const FRAMES: i32 = 8;

fn main() -> Result<()> {
    // A module for Vulkan runs on the CPU too.
    let module = Module::from_bytes(include_bytes!("../../model/vision.vmfb"))?;
    let cpu = LoadOptions::new().device("local-task").load_module(&module)?;
    let gpu = LoadOptions::new().device("wgpu").load_module(&module)?;
    let gray = cpu.function("gray")?;
    let (edges, centre) = (gpu.function("edges")?, gpu.function("centre")?);
    let gpu = gpu.devices()[0].clone();
    println!("{}, then {}", cpu.devices()[0].info().name, gpu.info().name);

    // The CPU stays at most two frames ahead.
    let (sender, prepared) = mpsc::sync_channel(2);
    thread::spawn(move || {
        let prepare = |number| {
            let image: Tensor = gray.input(([HEIGHT, WIDTH, 3], &film(number))).run()?;
            image.to_device(&gpu)
        };
        (0..FRAMES).try_for_each(|number| sender.send(prepare(number)))
    });

    for (number, image) in prepared.iter().enumerate() {
        // A `Tensor` stays on the GPU; only the two numbers come back.
        let outline: Tensor = edges.input(image?).run()?;
        let (x, y): (f32, f32) = centre.input(outline).run()?;
        println!("frame {number}: the ball is at ({x:.1}, {y:.1})");
    }
    Ok(())
}

/// Stands in for a camera: the red, green and blue of each pixel, as an orange ball is thrown.
fn film(frame: i32) -> Vec<f32> {
    let (ball_x, ball_y) = (8 + 6 * frame, 8 + (frame - 4).pow(2));
    let colour = |x: i32, y: i32| match (x - ball_x).pow(2) + (y - ball_y).pow(2) {
        ..=25 => [1.0, 0.5, 0.1],
        _ => [0.0; 3],
    };
    (0..HEIGHT).flat_map(|y| (0..WIDTH).flat_map(move |x| colour(x, y))).collect()
}
