//! The tasks of `store` and `attention`.

use super::operands::{Address, Cache, Slot, Work};
use crate::arithmetic::Direct;
use crate::cache::{Block, Lists, WIDEST_HEAD, block_words};
use crate::operations::attention::{Kernel, Query, Scalar, attention};
use crate::operations::store;
use crate::ring::Ring;
use crate::simd::attention::Simd;
use crate::value::merge;

/// The most rows that go through the cache together.
const LONGEST_RUN: usize = 32;

type Queries = [Query; LONGEST_RUN];

/// What a page needs for each head.
#[unsafe(no_mangle)]
extern "C" fn block_bytes(head_width: usize) -> usize {
    2 * block_words(head_width)
}

/// An item is a cached head, since neighbouring rows write to one block.
#[unsafe(no_mangle)]
extern "C" fn store(work: &Work, keys: &Slot, values: &Slot, cache: &Cache) {
    let width = cache.head_width;
    let buffer = &mut work.scratch::<[i16; WIDEST_HEAD]>()[..width];
    for head in work.items() {
        for row in 0..cache.rows {
            let (key, value) = (keys.value(row).head(head, width), values.value(row).head(head, width));
            store::store(key, value, cache.position(row), buffer, cache.block_mut(row, head));
        }
    }
}

/// An item is a position of the page. Each of its heads gives the key's exponent and digits, and then the value's.
#[unsafe(no_mangle)]
extern "C" fn read_page(work: &Work, page: Address, heads: usize, width: usize, output: Address) {
    let (words, length) = (block_words(width), 2 * (1 + width));
    for j in work.items() {
        for head in 0..heads {
            let block = Block::new(page.range(head * words, words), width, <[i16]>::split_at);
            let (key, value) = output.range_mut::<i32>((j * heads + head) * length, length).split_at_mut(1 + width);
            key[0] = block.key_exponents[j].into();
            value[0] = block.value_exponents[j].into();
            for i in 0..width {
                key[1 + i] = block.keys[Lists::keys(width).index(j, i)].into();
                value[1 + i] = block.values[Lists::values(width).index(i, j)].into();
            }
        }
    }
}

/// An item is a query head with a run: rows that share a page table, at consecutive positions.
#[repr(C)]
struct Heads {
    count: usize,
    window: usize,
    /// The first row of each run, and then the number of rows.
    runs: Address,
    /// For each row, the exponent of each head's result.
    exponents: Address,
}

#[unsafe(no_mangle)]
extern "C" fn attention_direct(work: &Work, x: &Slot, cache: &Cache, heads: &Heads, output: &Slot) {
    let (queries, kernel) = work.scratch::<(Queries, Scalar<Direct>)>();
    attend(work, x, cache, heads, output, queries, kernel);
}

#[unsafe(no_mangle)]
extern "C" fn attention_ring(work: &Work, x: &Slot, cache: &Cache, heads: &Heads, output: &Slot) {
    let (queries, kernel) = work.scratch::<(Queries, Scalar<Ring>)>();
    attend(work, x, cache, heads, output, queries, kernel);
}

#[unsafe(no_mangle)]
extern "C" fn attention_simd(work: &Work, x: &Slot, cache: &Cache, heads: &Heads, output: &Slot) {
    attend(work, x, cache, heads, output, work.scratch(), &mut Simd::default());
}

fn attend<'cache>(
    work: &Work,
    x: &Slot,
    cache: &Cache,
    heads: &Heads,
    output: &Slot,
    queries: &mut Queries,
    kernel: &mut impl Kernel<'cache>,
) {
    let width = cache.head_width;
    for item in work.items() {
        let (run, head) = (item / heads.count, item % heads.count);
        let rows = heads.runs.get::<usize>(run)..heads.runs.get(run + 1);
        let queries = &mut queries[..rows.len()];
        for (row, query) in rows.clone().zip(queries.iter_mut()) {
            query.start(x.value(row).head(head, width), cache.position(row), heads.window);
        }
        let cached_head = head / (heads.count / cache.heads);
        attention(queries, width, |block| cache.block(rows.start, block, cached_head), kernel);
        for (row, query) in rows.zip(queries) {
            let exponent = query.finish(output.digits_mut(row, head * width, width));
            *heads.exponents.get_mut(row * heads.count + head) = exponent;
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn attention_merge(work: &Work, heads: &Heads, output: &Slot) {
    output.fill(work, |row, digits| merge(digits, heads.exponents.range(row * heads.count, heads.count)));
}
