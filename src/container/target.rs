//! What an entry's id, such as `hipv4-amdgcn-amd-amdhsa--gfx1250`, says of its GPU. The newer
//! triples, such as `amdgpu12.50-amd-amdhsa`, name the processor themselves.

use crate::processor::{self, Processor};

/// Whether the runtime may give this entry to `processor`.
pub fn may_suit(id: &str, processor: Processor) -> bool {
    let strict = (processor == Processor::Gfx1250).then_some(Processor::Gfx1250Strict);
    let mut suited = [processor, Processor::Generic].into_iter().chain(strict);
    id.contains("spirv")
        || suited.any(|it| id.contains(it.name()) || id.contains(it.architecture()))
}

/// Whether it suits every such device. With a feature such as `:xnack+`, it suits only some.
pub fn is_exact(id: &str, processor: Processor) -> bool {
    let is_bare_triple = !id.contains("gfx") && !id.contains(':');
    id.ends_with(processor.name()) || is_bare_triple && id.contains(processor.architecture())
}

/// Which of an A0's two names the id has, if any.
pub fn a0_name(id: &str) -> Option<Processor> {
    let mut names = [Processor::Gfx1250Strict, Processor::Gfx1250].into_iter();
    names.find(|it| id.contains(it.name()) || id.contains(it.architecture()))
}

/// Whether one device can have the features that both ids ask for.
pub fn have_a_device_in_common(a: &str, b: &str) -> bool {
    let contradict = |a: &str, b: &str| {
        a.split(':').filter_map(|it| it.strip_suffix('+')).any(|it| b.contains(&format!(":{it}-")))
    };
    !contradict(a, b) && !contradict(b, a)
}

/// For a kpack archive with `gfx1250` in its file's name, the path at which a runtime looks for it
/// if the device is called `gfx1250-strict`.
///
/// ```
/// let second = hotswap::files::strict_kpack_path(".kpack/blas_gfx1250.kpack");
/// assert_eq!(second.as_deref(), Some(".kpack/blas_gfx1250-strict.kpack"));
/// assert_eq!(hotswap::files::strict_kpack_path("gfx1250/blas_gfx942.kpack"), None);
/// ```
pub fn strict_kpack_path(path: &str) -> Option<String> {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let is_ours = name.ends_with(".kpack") && a0_name(name) == Some(Processor::Gfx1250);
    is_ours.then(|| folder.to_owned() + &processor::strict_name(name))
}
