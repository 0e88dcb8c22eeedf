//! Tells which agents are A0.

use crate::abi::*;
use std::ffi::c_void;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stepping {
    A0,
    /// B0, or a later gfx1250.
    B0,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Gfx1250(Stepping),
    Other,
    /// The runtime did not answer.
    Unknown,
}

impl Device {
    pub fn of(core: &Core, agent: Agent) -> Device {
        // An A0 may go by the name of the compile target that avoids its faults.
        match processor(core, agent).as_deref() {
            Some("gfx1250" | "gfx1250-strict") => {}
            Some(_) => return Device::Other,
            None => return Device::Unknown,
        }
        let mut revision = 0u32;
        let value = (&raw mut revision).cast();
        // SAFETY: this attribute is a `u32`.
        match unsafe { (core.agent_get_info)(agent, AGENT_INFO_ASIC_REVISION, value) } {
            Status::SUCCESS if revision == 0 => Device::Gfx1250(Stepping::A0),
            Status::SUCCESS => Device::Gfx1250(Stepping::B0),
            _ => Device::Unknown,
        }
    }
}

/// Each kind of device that the machine has, once.
pub fn present(core: &Core) -> Vec<Device> {
    unsafe extern "C" fn collect(agent: Agent, agents: *mut c_void) -> Status {
        // SAFETY: it is the vector below.
        unsafe { (*agents.cast::<Vec<Agent>>()).push(agent) };
        Status::SUCCESS
    }
    let mut agents = Vec::<Agent>::new();
    // SAFETY: the callback and its data agree.
    let status = unsafe { (core.iterate_agents)(collect, (&raw mut agents).cast()) };
    let mut devices = Vec::from_iter((status != Status::SUCCESS).then_some(Device::Unknown));
    for device in agents.into_iter().map(|agent| Device::of(core, agent)) {
        if !devices.contains(&device) {
            devices.push(device);
        }
    }
    devices
}

/// The processor of the agent's first ISA. It is empty for a CPU, which has no ISA.
fn processor(core: &Core, agent: Agent) -> Option<String> {
    unsafe extern "C" fn keep(isa: Isa, first: *mut c_void) -> Status {
        // SAFETY: it is the option below.
        unsafe { first.cast::<Option<Isa>>().write(Some(isa)) };
        Status::INFO_BREAK
    }
    let mut first = None::<Isa>;
    // SAFETY: the callback and its data agree.
    let status = unsafe { (core.agent_iterate_isas)(agent, keep, (&raw mut first).cast()) };
    let Some(isa) = first else { return (status == Status::SUCCESS).then(String::new) };

    let get = |attribute, value: *mut c_void| {
        // SAFETY: the length is a `u32`, and the name gets that many bytes and one for a NUL.
        (unsafe { (core.isa_get_info)(isa, attribute, value) } == Status::SUCCESS).then_some(())
    };
    let mut length = 0u32;
    get(ISA_INFO_NAME_LENGTH, (&raw mut length).cast())?;
    let mut name = vec![0u8; length as usize + 1];
    get(ISA_INFO_NAME, name.as_mut_ptr().cast())?;

    // Neither the triple's spelling nor the dashes in a processor's name matter this way.
    let name = String::from_utf8_lossy(&name);
    let target = name.split([':', '\0']).next()?;
    Some(target[target.find("gfx").unwrap_or(0)..].into())
}
