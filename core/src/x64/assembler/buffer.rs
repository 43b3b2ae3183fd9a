//! The bytes written so far, with room after them, so that an instruction checks for space only once.

use crate::list::List;

/// More than the longest instruction.
pub(super) const WINDOW: usize = 32;

/// Once it has been cleared, it always has room for a window.
#[derive(Default)]
pub(super) struct Buffer {
    room: List<u8>,
    len: u32,
    pub(super) instructions: u32,
}

/// Writes one instruction.
pub(super) struct Cursor<'a> {
    window: &'a mut [u8; WINDOW],
    len: usize,
}

impl Buffer {
    pub(super) fn clear(&mut self) {
        (self.len, self.instructions) = (0, 0);
        self.room.grow_to(WINDOW, 0);
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// The bytes, and then at least a window of others that mean nothing.
    pub(super) fn padded(&self) -> &[u8] {
        &self.room
    }

    pub(super) fn overwrite(&mut self, at: u32, byte: u8) {
        self.room[at as usize] = byte;
    }

    /// Room is made afterwards, for the next instruction, so that no register has to be saved around that call.
    #[inline(always)]
    pub(super) fn write(&mut self, write: impl FnOnce(&mut Cursor<'_>)) {
        let (start, room) = (self.len as usize, self.room.len());
        let window = (&mut self.room[start..start + WINDOW]).try_into().expect("it is one window");
        let mut cursor = Cursor { window, len: 0 };
        write(&mut cursor);
        let end = start + cursor.len;
        (self.len, self.instructions) = (end as u32, self.instructions + 1);
        if room < end + WINDOW {
            self.grow();
        }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        self.room.resize(2 * (self.len as usize + WINDOW), 0);
    }
}

impl Cursor<'_> {
    #[inline(always)]
    pub(super) fn byte(&mut self, byte: u8) -> &mut Self {
        self.byte_if(true, byte)
    }

    /// It takes no branch, as which parts an instruction has is hard to predict.
    #[inline(always)]
    pub(super) fn byte_if(&mut self, is_present: bool, byte: u8) -> &mut Self {
        self.window[self.len] = byte;
        self.len += usize::from(is_present);
        self
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.window[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
        self
    }

    /// The lowest `len` bytes of a word.
    #[inline(always)]
    pub(super) fn part(&mut self, word: i32, len: u8) -> &mut Self {
        self.bytes(&word.to_le_bytes()).len -= size_of::<i32>() - usize::from(len);
        self
    }
}
