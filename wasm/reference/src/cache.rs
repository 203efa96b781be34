//! Where a KV page keeps its numbers. A page holds one block of positions, for one head after another.

/// Positions in a block of `attention`, and so in a page.
pub const BLOCK: usize = 64;
pub const WIDEST_HEAD: usize = 1024;

/// Lists that lie side by side, two numbers at a time, so that SIMD lanes can take one list each.
pub const LANES: usize = 16;

/// The shape of `count` lists of `length` numbers, which all get multiplied by one other list.
#[derive(Clone, Copy)]
pub struct Lists {
    pub count: usize,
    pub length: usize,
}

impl Lists {
    /// A list for each position, to multiply by a query.
    pub fn keys(head_width: usize) -> Lists {
        Lists { count: BLOCK, length: head_width }
    }

    /// A list for each digit of the head, to multiply by the positions' weights.
    pub fn values(head_width: usize) -> Lists {
        Lists { count: head_width, length: BLOCK }
    }

    /// Where number `i` of list `list` lies.
    pub fn index(self, list: usize, i: usize) -> usize {
        2 * ((list / LANES * self.length.div_ceil(2) + i / 2) * LANES + list % LANES) + i % 2
    }

    fn words(self) -> usize {
        self.count.next_multiple_of(LANES) * self.length.next_multiple_of(2)
    }
}

/// One head's share of a page. Padding, and positions not yet stored, may hold anything.
pub struct Block<Words> {
    pub key_exponents: Words,
    pub value_exponents: Words,
    pub keys: Words,
    pub values: Words,
}

pub fn block_words(head_width: usize) -> usize {
    2 * BLOCK + Lists::keys(head_width).words() + Lists::values(head_width).words()
}

impl<Words> Block<Words> {
    /// Takes `block_words` words apart with `split`, which is `split_at` or `split_at_mut`.
    pub fn new(words: Words, head_width: usize, split: impl Fn(Words, usize) -> (Words, Words)) -> Self {
        let (key_exponents, rest) = split(words, BLOCK);
        let (value_exponents, rest) = split(rest, BLOCK);
        let (keys, values) = split(rest, Lists::keys(head_width).words());
        Block { key_exponents, value_exponents, keys, values }
    }
}
