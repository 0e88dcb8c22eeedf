//! From LLVM to `isa/opcodes.txt`, and from `isa/` to Rust. `isa/README.md` describes the files.

mod codegen;
mod codegen_decoder;
mod corrections;
mod derive;
mod family;
mod opcode;
mod oracle;
mod syntax;

use crate::shell::root;
use anyhow::{Context, Result, ensure};

pub fn derive_opcodes(check: bool) -> Result<()> {
    let families = read("isa/families.txt", family::parse)?;
    let corrections = read("isa/corrections.txt", corrections::parse)?;
    let mut opcodes = derive::all(&families, &mut oracle::Oracle::start()?)?;
    corrections::apply(&corrections, &mut opcodes)?;
    update("isa/opcodes.txt", &opcode::table_text(&opcodes), "isa", check)
}

pub fn generate_rust(check: bool) -> Result<()> {
    let families = read("isa/families.txt", family::parse)?;
    let opcodes = read("isa/opcodes.txt", opcode::parse)?;
    update("src/inst/tables.rs", &codegen::tables(&families, &opcodes)?, "codegen", check)
}

fn read<T>(path: &str, parse: fn(&str) -> Result<T>) -> Result<T> {
    let text = std::fs::read_to_string(root().join(path)).context(path.to_owned())?;
    parse(&text).context(path.to_owned())
}

fn update(path: &str, text: &str, task: &str, check: bool) -> Result<()> {
    let file = root().join(path);
    if !std::fs::read_to_string(&file).is_ok_and(|old| old.lines().eq(text.lines())) {
        ensure!(!check, "{path} is stale: run `cargo xtask {task}`");
        std::fs::write(file, text)?;
        eprintln!("wrote {path}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_code_is_fresh() {
        generate_rust(true).unwrap();
    }

    #[test]
    fn a_stale_file_is_reported() {
        let error = update("src/inst/tables.rs", "other", "codegen", true).unwrap_err();
        assert!(error.to_string().contains("is stale"));
    }
}
