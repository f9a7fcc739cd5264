//! Textures and surfaces.

mod handle;
mod surface;

use ir::intrinsic::{Channel, DataType, Fetch, Geometry, Lod, Texture};
use ir::{Intrinsic, Sign, Type, Value};
use sass::{File, Flags, Inst, Mod, Op, Operand, Reg};

use crate::lut;
use crate::operands::{build, srcs};
use crate::selector::{Selected, Selector};
use crate::word::Word;

/// A level of detail below that of any texture, which selects the base level.
const BASE_LEVEL: u32 = (-32f32).to_bits();
const LAST_LAYER: u32 = 0xffff;

fn geometry_mod(geometry: Geometry) -> Mod {
    match geometry {
        Geometry::Line => Mod::Dim1,
        Geometry::Plane | Geometry::Multisample => Mod::Dim2,
        Geometry::Volume => Mod::Dim3,
        Geometry::LineArray => Mod::ARRAY_1D,
        Geometry::PlaneArray | Geometry::MultisampleArray => Mod::ARRAY_2D,
        Geometry::Cube => Mod::CUBE,
        Geometry::CubeArray => Mod::ARRAY_CUBE,
    }
}

/// The written operands of `tex` and `tld4`.
struct FetchOperands<'a> {
    handle: Option<Word>,
    layer: Option<Word>,
    sample: Option<Word>,
    coordinates: Vec<Word>,
    level: Option<Word>,
    gradients: Option<[&'a [Value]; 2]>,
    offsets: Option<&'a [Value]>,
    depth: Option<Word>,
}

impl Selector<'_> {
    pub(crate) fn texture(&mut self, inst: &ir::Inst, intrinsic: &Intrinsic, op: Texture) -> Selected {
        let groups = intrinsic.group(inst.args());
        let selected = match op {
            Texture::Fetch(form) => self.fetch(inst, form, &groups, intrinsic.result_groups[0].into()),
            Texture::QuerySize { axis } => {
                self.query_size(inst, axis);
                Some(())
            }
            // Only the sizes are in the texture's header; ptxas reads the rest from a table that CUDA does not keep.
            Texture::QueryProperty => None,
            Texture::Surface(form) => self.surface(inst, form, &groups),
        };
        selected.ok_or_else(|| {
            self.unsupported(format_args!("Instruction '{}' with these operands", intrinsic.name))
        })
    }

    fn query_size(&mut self, inst: &ir::Inst, axis: u8) {
        let level = inst.args().get(1).map_or(Word::ZERO, |&level| self.word(level));
        let handle = self.general_handle(inst.args()[0]);
        let sources = self.coordinate_tuple(&[handle.as_slice(), &[level]].concat(), inst);
        let size = self.fresh(File::General);
        let sources = [sources, Operand::ABSENT, Operand::ABSENT, Operand::ABSENT, (1 << axis).into()];
        let query = build(Op::TXQ, &[Mod::TEX_HEADER_DIMENSION], &srcs![size, Reg::RZ], &sources);
        self.emit_with_handle(query.with_mods(handle.map(|_| Mod::B)), inst.args()[0]);
        inst.results().iter().for_each(|&result| self.define(result, size));
    }

    fn fetch_operands<'v>(&self, form: Fetch, groups: &[&'v [Value]]) -> Option<FetchOperands<'v>> {
        let geometry = form.geometry;
        let mut groups = groups.iter().copied();
        let handle = self.general_handle(*groups.next()?.first()?);
        // A second handle would be a sampler, which CUDA does not have.
        let written =
            groups.next().filter(|written| written.iter().all(|&value| self.ty(value) == Type::B32))?;
        let mut written = written.iter().map(|&value| self.word(value));
        let sample = if geometry.is_multisampled() { written.next() } else { None };
        let layer = if geometry.is_layered() { written.next() } else { None };
        let coordinates: Vec<Word> = written.take(geometry.dimensions()).collect();
        let level = if form.lod == Lod::Level { Some(self.word(*groups.next()?.first()?)) } else { None };
        let gradients =
            if form.lod == Lod::Gradients { Some([groups.next()?, groups.next()?]) } else { None };
        let offsets = groups.next().filter(|offsets| !offsets.is_empty());
        let depth = groups.next().and_then(|depth| Some(self.word(*depth.first()?)));
        if groups.next().is_some() {
            return None;
        }
        let vectors = gradients.iter().flatten().chain(&offsets);
        let complete = vectors
            .map(|vector| vector.len())
            .chain([coordinates.len()])
            .all(|length| length >= geometry.dimensions());
        complete.then_some(FetchOperands {
            handle,
            layer,
            sample,
            coordinates,
            level,
            gradients,
            offsets,
            depth,
        })
    }

    fn fetch(&mut self, inst: &ir::Inst, form: Fetch, groups: &[&[Value]], texels: usize) -> Option<()> {
        let mut fetch = self.fetch_operands(form, groups)?;
        let op = match form.coordinate {
            _ if form.gathers.is_some() => Op::TLD4,
            DataType::S32 => Op::TLD,
            _ if fetch.gradients.is_some() => Op::TXD,
            _ => Op::TEX,
        };
        let (mut modifier, dimensions) = (geometry_mod(form.geometry), form.geometry.dimensions());
        let impossible = match op {
            Op::TLD => fetch.gradients.is_some() || fetch.depth.is_some() || form.geometry.is_cube(),
            Op::TXD => dimensions == 3 || fetch.depth.is_some(),
            _ => fetch.sample.is_some(),
        };
        if impossible {
            return None;
        }
        // An array of one dimension is stored with two.
        if modifier == Mod::Dim1 && op != Op::TLD {
            modifier = Mod::Dim2;
            fetch.coordinates.push(Word::ZERO);
        }
        if form.geometry.is_cube() {
            self.project_onto_cube(&mut fetch.coordinates);
        }
        let layer = fetch.layer.map(|layer| {
            let inside = self.compare_words(layer, Word::Imm(LAST_LAYER), ir::Cond::Le(Sign::Unsigned));
            self.select_word(inside, layer, Word::Imm(LAST_LAYER))
        });
        let offsets = fetch.offsets.map(|offsets| self.pack_offsets(&offsets[..dimensions], op));

        let mut machine = Inst::new(op).with_mods([modifier]);
        let (mut first, mut second);
        if let Some(gradients) = fetch.gradients {
            let shared = match (layer, offsets) {
                (_, Some(offsets)) => {
                    Some(self.permute(layer.unwrap_or(Word::ZERO), Word::Imm(0x5410), offsets))
                }
                (layer, None) => layer,
            };
            first = [fetch.handle.as_slice(), &fetch.coordinates, shared.as_slice()].concat();
            second = (0..dimensions)
                .flat_map(|axis| gradients.map(|vector| self.word(vector[axis])))
                .collect::<Vec<_>>();
            second.resize(2 * fetch.coordinates.len(), Word::ZERO);
        } else {
            let level = fetch.level.or((op == Op::TEX).then_some(Word::Imm(BASE_LEVEL)));
            first = [layer.as_slice(), &fetch.coordinates].concat();
            second =
                [fetch.handle, level, offsets, fetch.depth, fetch.sample].into_iter().flatten().collect();
            // `.SCR` shares up to four words evenly between the two operands.
            if self.target.has_split_texture_operands() && first.len() + second.len() <= 4 {
                machine.mods.push(Mod::SCR);
                first.append(&mut second);
                second = first.split_off(first.len().div_ceil(2));
            }
        }
        let channel = form.gathers.map(|channel| match channel {
            Channel::Red => Mod::R,
            Channel::Green => Mod::G,
            Channel::Blue => Mod::B,
            Channel::Alpha => Mod::A,
        });
        let options = channel.map(|channel| (true, channel)).into_iter().chain([
            (fetch.handle.is_some(), Mod::B),
            (op == Op::TEX || (op == Op::TLD && fetch.level.is_some()), Mod::LL),
            (op == Op::TLD, if fetch.level.is_some() { Mod::CL } else { Mod::LZ }),
            (offsets.is_some(), Mod::AOFFI),
            (fetch.depth.is_some(), Mod::DC),
            (fetch.sample.is_some(), Mod::MS),
        ]);
        let machine =
            machine.with_mods(options.filter_map(|(present, modifier)| present.then_some(modifier)));
        let sources = [first, second].map(|words| self.coordinate_tuple(&words, inst));
        self.emit_fetch(machine, sources, inst, form.texel, texels);
        Some(())
    }

    /// Fetches the channels that are used, and defines the results.
    fn emit_fetch(
        &mut self,
        mut machine: Inst,
        sources: [Operand; 2],
        inst: &ir::Inst,
        ty: DataType,
        count: usize,
    ) {
        let (texels, resident) = inst.results().split_at(count);
        let halves = matches!(ty, DataType::F16 | DataType::F16x2);
        let used =
            texels.iter().enumerate().map(|(channel, &texel)| u32::from(self.is_used(texel)) << channel);
        let mask = if halves { 0xf } else { used.sum::<u32>().max(1) };
        let packs = halves && self.target.packs_half_texels();
        if packs {
            machine = machine.with_mods([Mod::F16, Mod::RN]);
        }
        let words = if packs { 2 } else { mask.count_ones() };
        let regs: Vec<Reg> = (0..words).map(|_| self.fresh(File::General)).collect();
        let (front, back) = regs.split_at(if packs { 1 } else { regs.len().min(2) });
        machine = machine.with_dst(front).with_dst(if back.is_empty() { &[Reg::RZ] } else { back });
        for &resident in resident {
            let missing = self.fresh(File::Predicate);
            machine = machine.with_dst(missing);
            self.define(resident, Word::Not(missing));
        }
        let sources = sources.into_iter().chain([Operand::ABSENT, Operand::ABSENT, mask.into()]);
        self.emit_with_handle(sources.fold(machine, Inst::with_src), inst.args()[0]);

        if !halves {
            let fetched = texels.iter().enumerate().filter(|(channel, _)| mask >> channel & 1 != 0);
            return fetched.zip(regs).for_each(|((_, &texel), reg)| self.define(texel, reg));
        }
        let pairs = [0, 1].map(|pair| match packs {
            true => regs[pair],
            false => self.compute(
                Op::F2FP,
                &[Mod::F16, Mod::F32, Mod::PACK_AB],
                srcs![regs[2 * pair + 1], regs[2 * pair]],
            ),
        });
        self.define_elements(texels, &pairs, 8 / count.max(2) as u32);
    }

    /// Defines values of `bytes` bytes each, zero-extended, from the words that hold them end to end.
    fn define_elements(&mut self, values: &[Value], words: &[Reg], bytes: u32) {
        for (index, &value) in (0..).zip(values) {
            let (word, byte) = ((index * bytes / 4) as usize, index * bytes % 4);
            let Some(&low) = words.get(word) else { break };
            let low = match bytes {
                1 => self.permute(low.into(), Word::Imm(0x4440 + byte), Word::ZERO),
                2 => self.permute(low.into(), Word::Imm(0x4410 + 0x11 * byte), Word::ZERO),
                _ => low.into(),
            };
            self.define_pair(value, [low, if bytes == 8 { words[word + 1].into() } else { Word::ZERO }]);
        }
    }

    /// The hardware wants the largest coordinate to be 1 or -1.
    fn project_onto_cube(&mut self, coordinates: &mut [Word]) {
        let mut largest = coordinates[0].with(Flags::ABS);
        for coordinate in &coordinates[1..] {
            largest = self
                .compute(Op::FMNMX, &[], [largest, coordinate.with(Flags::ABS), Word::FALSE.into()])
                .into();
        }
        let scale = self.compute(Op::MUFU, &[Mod::RCP], [largest]);
        for coordinate in coordinates {
            *coordinate = self.compute(Op::FMUL, &[], srcs![*coordinate, scale]).into();
        }
    }

    fn pack_offsets(&mut self, offsets: &[Value], op: Op) -> Word {
        let (stride, field) = if op == Op::TLD4 { (8, 0x3f) } else { (4, 0xf) };
        (0..).step_by(stride).zip(offsets).fold(Word::ZERO, |packed, (shift, &offset)| {
            let shifted = self.shift_left(self.word(offset), Word::Imm(shift));
            self.logic(lut::CHOOSE, [Word::Imm(field << shift), shifted, packed])
        })
    }
}
