//! Links one large code object out of real kernels.

use crate::llvm::Llvm;
use crate::shell::run;
use anyhow::{Context, Result};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};
use rmpv::Value;
use std::fmt::Write;
use std::path::{Path, PathBuf};

const NT_AMDGPU_METADATA: u32 = 32;
/// What a kernel takes besides its code, record and names: a descriptor, four symbols, hash entries.
const FIXED_COST: usize = 64 + 4 * 24 + 32;

struct Kernel {
    name: String,
    code: Vec<u8>,
    descriptor: Vec<u8>,
    record: Value,
}

/// Takes the kernels in the corpus's order, again and again, until the file has `size` bytes.
/// With `whole` they keep their names and metadata; without, the file is nearly all code.
pub fn object(
    llvm: &Llvm,
    corpus: &[PathBuf],
    size: usize,
    whole: bool,
    output: &Path,
) -> Result<()> {
    let mut kernels = Vec::new();
    for path in corpus {
        kernels.extend(
            read_kernels(&std::fs::read(path)?).with_context(|| path.display().to_string())?,
        );
    }
    // A fixed stride mixes the objects, so that even a small file samples them all.
    let mixed = (0..).map(|index| index * 7919 % kernels.len());

    let dir = tempfile::tempdir()?;
    let (mut source, mut records, mut total) = (String::new(), Vec::new(), 0);
    for (index, number) in mixed.enumerate() {
        if total >= size {
            break;
        }
        let kernel = &kernels[number];
        let name = format!("{}_{index}", if whole { &kernel.name } else { "kernel" });
        // The assembler loads a file anew for each mention, so each kernel has its own.
        let file = dir.path().join(number.to_string());
        if !file.exists() {
            std::fs::write(file, [&kernel.descriptor[..], &kernel.code].concat())?;
        }
        let [head, rest, code] =
            ["0, 16", "24, 40", "64"].map(|part| format!(".incbin \"{number}\", {part}"));
        writeln!(
            source,
            ".text\n.p2align 8\n.globl {name}\n.protected {name}\n.type {name},@function"
        )?;
        writeln!(source, "{name}:\n{code}\n.size {name}, . - {name}")?;
        writeln!(
            source,
            ".rodata\n.p2align 6\n.globl {name}.kd\n.type {name}.kd,@object\n.size {name}.kd, 64"
        )?;
        writeln!(source, "{name}.kd:\n{head}\n.quad {name}@rel64 + 16\n{rest}")?;
        total += kernel.code.len().next_multiple_of(256) + FIXED_COST + 4 * name.len();
        if whole {
            records.push(renamed(&kernel.record, &name));
            total += encoded(&records[index])?.len();
        }
    }
    if whole {
        source += &note(dir.path(), records)?;
    }
    link(llvm, dir.path(), &source, output)
}

/// `source` may include the files in `dir`.
pub fn link(llvm: &Llvm, dir: &Path, source: &str, output: &Path) -> Result<()> {
    std::fs::write(dir.join("all.s"), source)?;
    run(llvm
        .command("clang")
        .current_dir(dir)
        .args(["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nostdlib", "all.s", "-o"])
        .arg(output))
}

/// Writes the metadata of `records` to a file in `dir`, and returns the source that includes it.
pub fn note(dir: &Path, records: Vec<Value>) -> Result<String> {
    let version = Value::Array(vec![1.into(), 2.into()]);
    let note = encoded(&Value::Map(vec![
        ("amdhsa.kernels".into(), records.into()),
        ("amdhsa.version".into(), version),
    ]))?;
    std::fs::write(dir.join("note"), &note)?;
    Ok(format!(
        ".section .note,\"a\",@note\n.p2align 2\n.long 7, {}, {NT_AMDGPU_METADATA}\n\
         .asciz \"AMDGPU\"\n.p2align 2\n.incbin \"note\"\n.p2align 2\n",
        note.len()
    ))
}

fn encoded(value: &Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value)?;
    Ok(bytes)
}

fn renamed(record: &Value, name: &str) -> Value {
    let rename = |(key, value): &(Value, Value)| match key.as_str() {
        Some(".name") => (key.clone(), name.into()),
        Some(".symbol") => (key.clone(), format!("{name}.kd").into()),
        _ => (key.clone(), value.clone()),
    };
    Value::Map(record.as_map().into_iter().flatten().map(rename).collect())
}

/// The kernels that can be lifted out: those that do not read the PC, and so refer to nothing else.
fn read_kernels(file: &[u8]) -> Result<Vec<Kernel>> {
    let sections = elf::FileHeader64::<LE>::parse(file)?.sections(LE, file)?;
    let symbols = sections.symbols(LE, file, elf::SHT_SYMTAB)?;
    let mut contents = std::collections::HashMap::new();
    for symbol in symbols.iter().filter(|symbol| symbol.st_size(LE) != 0) {
        let section = sections.section(object::SectionIndex(symbol.st_shndx(LE).into()))?;
        let bytes =
            section.data(LE, file)?.get((symbol.st_value(LE) - section.sh_addr(LE)) as usize..);
        contents.insert(
            symbols.symbol_name(LE, symbol)?,
            bytes.and_then(|bytes| bytes.get(..symbol.st_size(LE) as usize)),
        );
    }
    let reads_pc = |code: &[u8]| {
        code.as_chunks().0.iter().any(|word| u32::from_le_bytes(*word) & 0xff80_ffff == 0xbe80_4700)
    };
    let mut kernels = Vec::new();
    for note in
        sections.iter().filter_map(|section| section.notes(LE, file).ok().flatten()).flatten()
    {
        let metadata = rmpv::decode::read_value(&mut note?.desc())?;
        for record in metadata["amdhsa.kernels"].as_array().into_iter().flatten() {
            let bytes_of =
                |key: &str| contents.get(record[key].as_str()?.as_bytes()).copied().flatten();
            if let (Some(code), Some(descriptor), Some(name)) =
                (bytes_of(".name"), bytes_of(".symbol"), record[".name"].as_str())
                && !reads_pc(code)
            {
                kernels.push(Kernel {
                    name: name.into(),
                    code: code.into(),
                    descriptor: descriptor.into(),
                    record: record.clone(),
                });
            }
        }
    }
    Ok(kernels)
}
