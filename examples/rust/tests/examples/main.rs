//! Runs the examples and the manual's code, in one program because each takes long to link.

mod manual;

use std::process::Command;

fn lines_of(program: &str) -> Vec<String> {
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn the_pipeline_finds_the_ball_where_it_was_drawn() {
    let path = [(8, 24), (14, 17), (20, 12), (26, 9), (32, 8), (38, 9), (44, 12), (50, 17)];
    let line = |(frame, (x, y))| format!("frame {frame}: the ball is at ({x}.0, {y}.0)");
    let expected: Vec<_> = path.into_iter().enumerate().map(line).collect();
    assert_eq!(lines_of(env!("CARGO_BIN_EXE_pipeline"))[1..], expected);
}

#[test]
fn the_shared_gpu_outlines_the_picture_as_plain_rust_does() {
    let pixel = |x: i32, y: i32| match (x, y) {
        _ if (x - 22).pow(2) + 4 * (y - 14).pow(2) < 330 => 1.0,
        (30..58, 16..29) => 0.5,
        _ => 0.0_f32,
    };
    let character = |x: i32, y: i32| {
        let column = |x| pixel(x, y - 1) + 2.0 * pixel(x, y) + pixel(x, y + 1);
        let row = |y| pixel(x - 1, y) + 2.0 * pixel(x, y) + pixel(x + 1, y);
        match (column(x + 1) - column(x - 1)).hypot(row(y + 1) - row(y - 1)) {
            ..0.6 => ' ',
            ..2.6 => '.',
            _ => '#',
        }
    };
    let expected: Vec<String> =
        (0..32).map(|y| (0..64).map(|x| character(x, y)).collect()).collect();
    assert_eq!(lines_of(env!("CARGO_BIN_EXE_shared_gpu")), expected);
}
