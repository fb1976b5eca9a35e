//! Names the platforms on which wgpu builds the back ends that this crate also calls directly.

fn main() {
    cfg_aliases::cfg_aliases! {
        egl: { any(target_os = "linux", target_os = "android", target_os = "freebsd") },
        gl_and_vulkan: { any(windows, egl) },
    }
}
