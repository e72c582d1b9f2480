// Every layer allocates its output, and the system allocator would hand those pages back and fault them in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    watchpost::cli::run()
}
