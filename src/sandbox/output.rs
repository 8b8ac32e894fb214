//! Keeps the start and the end of a command's output, in memory and in a log, both bounded.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

/// What is usually kept of the start.
pub const HEAD_BYTES: usize = 4 << 20;
const TAIL_BYTES: usize = 1 << 20;

pub struct Capture {
    head: Vec<u8>,
    head_bytes: usize,
    tail: VecDeque<u8>,
    pub total: usize,
    log_path: PathBuf,
    log_after: usize,
    log: Option<File>,
    logged: usize,
}

impl Capture {
    /// The log is written only once there are `log_after` bytes.
    pub fn new(log_path: PathBuf, log_after: usize, head_bytes: usize) -> Self {
        let mut capture = Self {
            head: Vec::new(),
            head_bytes,
            tail: VecDeque::new(),
            total: 0,
            log_path,
            log_after,
            log: None,
            logged: 0,
        };
        capture.push(&[]);
        capture
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let (head, tail) = bytes.split_at(bytes.len().min(self.head_bytes - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.write_log();
    }

    /// The output, and the log if there is one.
    pub fn finish(mut self) -> (String, Option<PathBuf>) {
        let left_out = self.total - self.head.len() - self.tail.len();
        if left_out > 0 {
            self.head.extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        self.head.extend(&self.tail);
        self.write_log();
        (crate::protocols::text::printable(&String::from_utf8_lossy(&self.head)), self.log.map(|_| self.log_path))
    }

    /// A log that can't be written is no reason to lose the command's result.
    fn write_log(&mut self) {
        if self.log.is_none() && self.logged == 0 && self.total >= self.log_after {
            self.log = File::create(&self.log_path).ok();
        }
        if let Some(log) = &mut self.log {
            let _ = log.write_all(&self.head[self.logged..]);
            self.logged = self.head.len();
        }
    }
}
