//! Compilers that make GPU code while a program runs. No rewrite of their files reaches that code.

use super::tree::Tree;
use crate::console::shown;

/// Each by a folder that its Python package has.
const COMPILERS: [(&str, &str); 7] = [
    ("Triton", "triton/backends/amd"),
    ("FlyDSL", "flydsl"),
    ("AITER", "aiter/jit"),
    ("TileLang", "tilelang"),
    ("XLA", "jax_plugins"),
    ("PyTorch Inductor", "torch/_inductor"),
    ("CuPy", "cupy_backends"),
];

pub fn notes(tree: &Tree) -> Vec<String> {
    let note = |(compiler, folder): &(&str, &str)| {
        let mut paths = tree.folders.iter().map(|(name, _)| tree.root.join(name));
        let path = shown(&paths.find(|path| path.ends_with(folder))?);
        Some(format!(
            "{path}: {compiler} compiles kernels as a program runs; that code needs --run"
        ))
    };
    COMPILERS.iter().filter_map(note).collect()
}
