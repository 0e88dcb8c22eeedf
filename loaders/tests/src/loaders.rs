//! Tests the unpacked release tarball with the C and C++ programs of `programs/`.

mod c_api;
mod comgr;
mod doctor;
mod first_release;
mod header;
mod hsa_tool;
mod inputs;
mod machine;
mod real_runtime;
mod rocr;
mod run;
mod settings;
mod support;
mod tarball;
