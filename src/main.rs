fn main() -> std::process::ExitCode {
    presenced::main()
}
