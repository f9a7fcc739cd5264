//! All forms in one table, indexed by operation and by opcode.

use sass::Op;

use crate::arch;
use crate::field::OPCODE;
use crate::form::Form;
use crate::forms::{control, convert, float, integer, memory, tensor, texture, warp};

const GROUPS: &[&[Form]] = &[
    integer::FORMS,
    float::FORMS,
    convert::FORMS,
    memory::FORMS,
    control::FORMS,
    control::TRANSFERS,
    control::HOPPER_TRANSFERS,
    warp::FORMS,
    tensor::FORMS,
    texture::FORMS,
    arch::turing::FORMS,
    arch::ampere::FORMS,
    arch::ada::FORMS,
    arch::hopper::FORMS,
    arch::hopper_async::FORMS,
    arch::hopper_async::COPIES,
    arch::hopper_async::WARPGROUP_MMA,
];

const COUNT: usize = {
    let (mut count, mut group) = (0, 0);
    while group < GROUPS.len() {
        count += GROUPS[group].len();
        group += 1;
    }
    count
};

pub static ALL: [Form; COUNT] = {
    let mut forms = [GROUPS[0][0]; COUNT];
    let (mut next, mut group) = (0, 0);
    while group < GROUPS.len() {
        forms.split_at_mut(next).1.split_at_mut(GROUPS[group].len()).0.copy_from_slice(GROUPS[group]);
        next += GROUPS[group].len();
        group += 1;
    }
    forms
};

/// For each key, the list of its forms in the table's order. `COUNT` ends a list.
struct Index<const KEYS: usize> {
    first: [u16; KEYS],
    next: [u16; COUNT],
}

impl<const KEYS: usize> Index<KEYS> {
    const fn new(by_op: bool) -> Self {
        let mut index = Self { first: [COUNT as u16; KEYS], next: [0; COUNT] };
        let forms = &ALL;
        let mut number = COUNT;
        while number > 0 {
            number -= 1;
            let key =
                if by_op { forms[number].op as usize } else { OPCODE.get(forms[number].fixed) as usize };
            index.next[number] = index.first[key];
            index.first[key] = number as u16;
        }
        index
    }

    #[inline]
    fn forms(&'static self, key: usize) -> impl Iterator<Item = &'static Form> {
        let mut number = usize::from(self.first[key]);
        std::iter::from_fn(move || {
            let form = ALL.get(number)?;
            number = self.next[number].into();
            Some(form)
        })
    }
}

static BY_OP: Index<{ Op::ALL.len() }> = Index::new(true);
static BY_OPCODE: Index<{ 1 << OPCODE.len() }> = Index::new(false);

#[inline]
pub fn of_op(op: Op) -> impl Iterator<Item = &'static Form> {
    BY_OP.forms(op as usize)
}

pub fn of_opcode(opcode: u64) -> impl Iterator<Item = &'static Form> {
    BY_OPCODE.forms(opcode as usize)
}
