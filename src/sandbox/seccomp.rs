//! System calls that would reach past the file system's rules.

use std::collections::BTreeMap;
use std::io;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::landlock::Abi;

/// The kernel's keyrings hold the user's secrets, and io_uring makes calls that no filter sees.
const ALWAYS: &[i64] =
    &[libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup, libc::SYS_bpf];

/// Without namespaces these are shared with the whole machine.
const SHARED_IPC: &[i64] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

type Denials = BTreeMap<i64, Vec<SeccompRule>>;

pub fn for_namespaces() -> io::Result<BpfProgram> {
    let mut denials = deny_all(ALWAYS);
    // No namespace covers these sockets, and under WSL they lead to Windows.
    denials.insert(libc::SYS_socket, vec![rule([(0, SeccompCmpOp::Eq, libc::AF_VSOCK)])?]);
    compile(denials)
}

pub fn for_landlock(abi: Abi, network: bool) -> io::Result<BpfProgram> {
    let mut denials = deny_all(&[ALWAYS, SHARED_IPC].concat());
    let families = [
        (libc::AF_UNIX, abi.guards_sockets()),
        (libc::AF_INET, network),
        (libc::AF_INET6, network),
        (libc::AF_NETLINK, network),
    ];
    let others: Vec<_> =
        families.iter().filter(|(_, allowed)| *allowed).map(|(family, _)| (0, SeccompCmpOp::Ne, *family)).collect();
    denials.insert(libc::SYS_socket, if others.is_empty() { Vec::new() } else { vec![rule(others)?] });
    if !abi.guards_sockets() {
        // One end of a datagram pair can be aimed at any socket. Linux takes SOCK_RAW for the same.
        let kinds = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule([(1, SeccompCmpOp::MaskedEq(0xF), kind)]));
        denials.insert(libc::SYS_socketpair, kinds.into_iter().collect::<io::Result<_>>()?);
    }
    // Lowering another process's limits can kill it.
    denials.insert(libc::SYS_prlimit64, vec![rule([(0, SeccompCmpOp::Ne, 0)])?]);
    compile(denials)
}

fn deny_all(calls: &[i64]) -> Denials {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn rule(conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, i32)>) -> io::Result<SeccompRule> {
    let condition = |(argument, comparison, value): (u8, _, i32)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)
    };
    conditions.into_iter().map(condition).collect::<Result<_, _>>().and_then(SeccompRule::new).map_err(io::Error::other)
}

fn compile(denials: Denials) -> io::Result<BpfProgram> {
    let refuse = libc::EPERM as u32;
    let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
    let filter = SeccompFilter::new(denials, SeccompAction::Allow, SeccompAction::Errno(refuse), architecture);
    let program: BpfProgram = filter.and_then(TryInto::try_into).map_err(io::Error::other)?;
    // The x32 calls are the same ones under higher numbers, and pass the check of the architecture.
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let no_x32 = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 0x4000_0000),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | refuse),
    ];
    Ok(no_x32.into_iter().chain(program).collect())
}
