//! A model of vLLM's prefix cache, in blocks. What no request holds is evicted in the order of its last use.
//!
//! A hybrid model can resume only from a block's end at which its recurrent state was kept as well.

use std::collections::VecDeque;

/// One block for each recurrent layer beside an attention layer.
const STATE_BLOCKS: u64 = 3;

pub struct Cache {
    total: u64,
    held: u64,
    state_blocks: u64,
    idle: VecDeque<Piece>,
}

struct Piece {
    owner: usize,
    kind: Kind,
    blocks: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Prefix,
    StateAfter(u64),
    Useless,
}

impl Cache {
    pub fn new(total: u64, is_hybrid: bool) -> Self {
        let state_blocks = if is_hybrid { STATE_BLOCKS } else { 0 };
        // The state after the shared head stays.
        Self { total, held: state_blocks, state_blocks, idle: VecDeque::new() }
    }

    /// Holds a request's blocks, and gives how many of them were cached. Nothing if it doesn't fit.
    pub fn start(&mut self, owner: usize, blocks: u64) -> Option<u64> {
        if self.held + blocks + 2 * self.state_blocks > self.total {
            return None;
        }
        let prefix = self.own(owner).find(|piece| piece.kind == Kind::Prefix).map_or(0, |piece| piece.blocks);
        let states = self.own(owner).filter_map(|piece| match piece.kind {
            Kind::StateAfter(place) if place <= prefix => Some(place),
            _ => None,
        });
        let resumable = states.max().unwrap_or(0);
        let hit = if self.state_blocks == 0 { prefix } else { resumable };
        for piece in self.own(owner) {
            match piece.kind {
                Kind::Prefix => (piece.kind, piece.blocks) = (Kind::Useless, prefix - hit),
                Kind::StateAfter(place) if place == hit => piece.blocks = 0,
                _ => piece.kind = Kind::Useless,
            }
        }
        self.idle.retain(|piece| piece.blocks > 0);
        // Its state is copied at each block's end, so for a moment it holds two.
        self.held += blocks + 2 * self.state_blocks;
        self.keep_state(owner, hit);
        self.held -= self.state_blocks;
        Some(hit)
    }

    pub fn keep_state(&mut self, owner: usize, place: u64) {
        let kind = Kind::StateAfter(place);
        if place > 0 && !self.own(owner).any(|piece| piece.kind == kind) {
            self.idle.push_back(Piece { owner, kind, blocks: self.state_blocks });
        }
        self.evict();
    }

    /// A request's last block is seldom full, and then isn't cached.
    pub fn finish(&mut self, owner: usize, blocks: u64) {
        self.held -= blocks + self.state_blocks;
        self.idle.push_back(Piece { owner, kind: Kind::Prefix, blocks: blocks - 1 });
        self.keep_state(owner, blocks - 1);
    }

    fn own(&mut self, owner: usize) -> impl Iterator<Item = &mut Piece> {
        self.idle.iter_mut().filter(move |piece| piece.owner == owner)
    }

    fn evict(&mut self) {
        let cached: u64 = self.idle.iter().map(|piece| piece.blocks).sum();
        let mut excess = (self.held + cached).saturating_sub(self.total);
        for piece in &mut self.idle {
            let taken = excess.min(piece.blocks);
            piece.blocks -= taken;
            excess -= taken;
            if taken > 0 && piece.kind != Kind::Prefix {
                piece.kind = Kind::Useless;
            }
        }
        self.idle.retain(|piece| piece.blocks > 0);
    }
}
