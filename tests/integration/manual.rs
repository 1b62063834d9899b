//! The manual against the program: its settings, its routes, its examples and its links.

use std::path::Path;

use crate::rig::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(file)).unwrap()
}

/// Any change shows in the diff of the copy, where a break can be seen. `UPDATE=1` rewrites it.
#[test]
fn the_openapi_copy_is_what_the_daemon_serves() {
    let rig = Rig::start();
    let document = rig.daemon().start().get("/openapi.json");
    let served = serde_json::to_string_pretty(&document).unwrap() + "\n";
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(Path::new(ROOT).join("docs/openapi.json"), &served).unwrap();
    }
    assert!(read("docs/openapi.json") == served, "the API has changed; run UPDATE=1 scripts/test openapi");
    for name in served.split("\"#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(served.contains(&format!("\n      \"{name}\": {{")), "the schema {name} is used and not defined");
    }
    for name in document["components"]["schemas"].as_object().unwrap().keys() {
        assert!(served.contains(&format!("\"#/components/schemas/{name}\"")), "nothing refers to the schema {name}");
    }
    let operations =
        document["paths"].as_object().unwrap().values().flat_map(|path| path.as_object().unwrap().values());
    for parameter in operations.filter_map(|operation| operation["parameters"].as_array()).flatten() {
        let name = parameter["name"].as_str().unwrap();
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'), "a client cannot use the name {name}");
    }
}

/// Another test holds the example config to the program.
#[test]
fn every_setting_is_described() {
    let (page, example) = (read("docs/settings.md"), read("deploy/presenced.toml"));
    let (mut section, mut missing) = (String::new(), Vec::new());
    for line in example.lines().map(|line| line.strip_prefix('#').unwrap_or(line)) {
        if let Some(header) = line.strip_prefix('[') {
            section = header.replace(']', ".");
        } else if let Some((name, _)) = line.split_once(" = ").filter(|(name, _)| !name.contains(' ')) {
            missing.extend(Some(format!("`{section}{name}`")).filter(|name| !page.contains(name)));
        }
    }
    assert!(!section.is_empty() && missing.is_empty(), "docs/settings.md lacks {missing:?}");
}

#[test]
fn the_requests_on_the_api_page_work() {
    let rig = Rig::start();
    let (daemon, page) = (rig.daemon().start(), read("docs/api.md"));
    let example = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let script = example.replace("127.0.0.1:8470", &daemon.port.address().to_string());
    assert_ne!(script, example);
    Ran::of(std::process::Command::new("sh").args(["-ec", &script]).env("no_proxy", "*")).success();
    daemon.until_status("m2", "online");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = Path::new(ROOT).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let slug = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for page in pages.chain([Path::new(ROOT).join("README.md")]) {
        for link in read(&page).split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || read(&target).lines().any(|line| line.starts_with('#') && slug(line) == anchor);
            if !(link.contains("://") || target.exists() && (anchor.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
