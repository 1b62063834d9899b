/// A change of the whole fleet makes many small, short-lived allocations, on which glibc spends a fifth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    presenced::main()
}
