//! What an entry's id, such as `hipv4-amdgcn-amd-amdhsa--gfx1250`, says of its GPU. The newer
//! triples, such as `amdgpu12.50-amd-amdhsa`, name the processor themselves.

use crate::processor::Processor;

pub fn architecture(processor: Processor) -> &'static str {
    match processor {
        Processor::Gfx1250 => "amdgpu12.50-",
        Processor::Gfx1250Strict => "amdgpu12.50s-",
        Processor::Gfx1251 => "amdgpu12.51-",
        Processor::Generic => "amdgpu12.5-",
    }
}

/// Whether the runtime may give this entry to `processor`.
pub fn may_suit(id: &str, processor: Processor) -> bool {
    let strict = (processor == Processor::Gfx1250).then_some(Processor::Gfx1250Strict);
    let mut suited = [processor, Processor::Generic].into_iter().chain(strict);
    id.contains("spirv") || suited.any(|it| id.contains(it.name()) || id.contains(architecture(it)))
}

/// Whether it suits every such device. With a feature such as `:xnack+`, it suits only some.
pub fn is_exact(id: &str, processor: Processor) -> bool {
    let is_bare_triple = !id.contains("gfx") && !id.contains(':');
    id.ends_with(processor.name()) || is_bare_triple && id.contains(architecture(processor))
}
