//! Tests the unpacked release tarball with the C and C++ programs of `programs/`.

mod c_api;
mod comgr;
mod first_release;
mod header;
mod hsa_tool;
mod inputs;
mod run;
mod support;
mod tarball;
