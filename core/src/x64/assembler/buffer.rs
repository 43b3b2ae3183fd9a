//! The bytes written so far, with room after them, so that an instruction checks for space only once.

use crate::list::List;

/// More than the longest instruction.
pub(super) const WINDOW: usize = 32;

#[derive(Default)]
pub(super) struct Buffer {
    room: List<u8>,
    len: u32,
}

/// Writes one instruction, which joins the buffer when the cursor is dropped.
pub(super) struct Cursor<'a> {
    window: &'a mut [u8; WINDOW],
    len: usize,
    total: &'a mut u32,
}

impl Drop for Cursor<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.total += self.len as u32;
    }
}

impl Buffer {
    pub(super) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// The bytes, and then at least a window of others that mean nothing.
    pub(super) fn padded(&mut self) -> &[u8] {
        self.cursor();
        &self.room
    }

    #[inline(always)]
    pub(super) fn cursor(&mut self) -> Cursor<'_> {
        let start = self.len as usize;
        if self.room.len() < start + WINDOW {
            self.grow();
        }
        let window = (&mut self.room[start..start + WINDOW]).try_into().expect("it is one window");
        Cursor { window, len: 0, total: &mut self.len }
    }

    #[cold]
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
