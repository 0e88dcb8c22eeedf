//! What surrounds a program's code: the macros, the descriptor and the metadata.

use crate::toolchain::Source;

#[derive(Clone, Copy)]
pub struct Frame {
    pub vgprs: usize,
    /// The metadata's count, which LLVM can get too low. `None` leaves the metadata out.
    pub declared_sgprs: Option<usize>,
    pub is_stripped: bool,
}

impl Default for Frame {
    fn default() -> Self {
        Frame { vgprs: 128, declared_sgprs: Some(106), is_stripped: false }
    }
}

const LDS_BYTES: usize = 80 << 10;

impl Frame {
    pub fn around(self, code: &str) -> Source {
        let Frame { vgprs, declared_sgprs, is_stripped } = self;
        // The largest workgroup that fits, so that the kernel cannot be given more VGPRs.
        let (threads, last_vgpr) = (128 * 1024 / vgprs, (vgprs - 1) % 256);
        let metadata = declared_sgprs.map_or(String::new(), |sgprs| {
            format!(
                ".amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .sgpr_count: {sgprs}, .vgpr_count: {vgprs}, .wavefront_size: 32,
     .max_flat_workgroup_size: {threads}, .group_segment_fixed_size: {LDS_BYTES},
     .private_segment_fixed_size: 0, .kernarg_segment_size: 12, .kernarg_segment_align: 8,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}},
             {{.offset: 8, .size: 4, .value_kind: by_value}}]}}
.end_amdgpu_metadata"
            )
        });
        let text = format!(
            ".include \"assembly/frame.inc\"
.include \"assembly/sites.inc\"
.set LAST_VGPR, {last_vgpr}
.set V, 16
.set T, 100
.set K, 0x78

{code}

.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 12
  .amdhsa_group_segment_fixed_size {LDS_BYTES}
  .amdhsa_next_free_vgpr {vgprs}
  .amdhsa_next_free_sgpr {}
.end_amdhsa_kernel
{metadata}
",
            declared_sgprs.unwrap_or(106)
        );
        Source { is_stripped, ..Source::of("program.s", &text) }
    }
}

pub fn kernel_alone(body: &str) -> Source {
    Frame::default().around(&format!("BEGIN_KERNEL\n{body}\ns_endpgm\nEND_CODE k"))
}
