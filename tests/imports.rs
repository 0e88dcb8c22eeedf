//! Modules import only from those below them in the table of `docs/development.md`, and one name
//! means one type.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each module's row, from the top.
fn rows() -> BTreeMap<String, usize> {
    let page = std::fs::read_to_string(root().join("docs/development.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Module |")).skip(2);
    let cells = table.map_while(|line| line.strip_prefix('|')?.split('|').next());
    let names = cells.enumerate().flat_map(|(row, cell)| {
        cell.split('`').skip(1).step_by(2).map(move |name| (name.into(), row))
    });
    names.collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|name| name == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The first word of each path that starts at the crate's root, outside comments and tests.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code: String = code.filter(|line| !line.trim_start().starts_with("//")).collect();
    let word = |text: &str| {
        text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
    };
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(word).collect(),
        None => vec![word(rest)],
    });
    paths.filter(|name: &String| !name.is_empty()).collect()
}

fn faults(rows: &BTreeMap<String, usize>, module: &str, source: &str) -> Vec<String> {
    let is_wrong =
        |name: &String| name != module && rows.get(name).is_none_or(|row| *row <= rows[module]);
    imports(source).into_iter().filter(is_wrong).collect()
}

#[test]
fn imports_point_down() {
    let (rows, mut found) = (rows(), Vec::new());
    for entry in std::fs::read_dir(root().join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        // The command is a crate of its own.
        if ["lib", "cli"].contains(&module) {
            continue;
        }
        assert!(rows.contains_key(module), "the table lacks {module}");
        for file in
            sources(&path).into_iter().filter(|file| file.extension().is_some_and(|it| it == "rs"))
        {
            let wrong = faults(&rows, module, &std::fs::read_to_string(&file).unwrap());
            found
                .extend(wrong.into_iter().map(|name| format!("{} imports {name}", file.display())));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn an_import_that_points_up_is_found() {
    let source = "use crate::inst::Op;\nuse crate::{elf, layout};\nfn f() { crate::rules::g() }";
    assert_eq!(faults(&rows(), "program", source), ["layout", "rules"]);
}

#[test]
fn no_container_format_imports_another() {
    let formats = root().join("src/container/formats");
    let files = sources(&formats).into_iter().filter(|file| *file != formats.join("mod.rs"));
    let mut count = 0;
    for file in files {
        // The way up from a file to the table, which holds the other formats.
        let depth = file.strip_prefix(&formats).unwrap().components().count();
        let up = "super::".repeat(depth - usize::from(file.ends_with("mod.rs")));
        let source = std::fs::read_to_string(&file).unwrap();
        let code = source.split("#[cfg(test)]").next().unwrap();
        assert!(!code.contains("formats::") && !code.contains(&up), "{}", file.display());
        count += 1;
    }
    assert!(count > 10);
}

#[test]
fn no_two_types_share_a_name() {
    /// The report has its own view of these, and modules have their own error.
    const SAME_THING: [&str; 4] = ["Kernel", "Result", "Site", "Warning"];
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for file in sources(&root().join("src")) {
        let source = std::fs::read_to_string(&file).unwrap();
        for line in source.lines().filter(|line| !line.starts_with([' ', '/'])) {
            let mut words = line.split(|c: char| !c.is_alphanumeric());
            let name =
                words.find(|it| ["struct", "enum", "type", "trait"].contains(it)).and(words.next());
            name.into_iter()
                .for_each(|name| files.entry(name.to_owned()).or_default().push(file.clone()));
        }
    }
    files.retain(|_, files| files.len() > 1);
    assert!(files.keys().eq(SAME_THING), "{files:#?}");
}
