//! Where each instruction takes its values from, and puts them. What loads and stores move is not
//! here: it comes with each access.

use hipsan_abi::checks::Problem;
use hipsan_abi::side_table::Tag;

use super::Init;
use super::registers::Registers;
use super::sources::{Origin, Taint, first_undefined, spoilt};
use crate::checks::checker::Position;
use crate::decode::{
    BarrierStep, Condition, Control, Conversion, MatrixOp, Move, Op, Pattern, Target, Uniform, Word,
};
use crate::execute::{source_lane, swapped_with};
use crate::lanes::{LANES, lanes_of, low_bits};
use crate::target::{Sgpr, Vgpr};
use crate::wave::Wave;

impl Init<'_> {
    pub(super) fn follow(&mut self, at: &Position, wave: &Wave, op: &Op) {
        let (registers, tracer) = (&mut self.waves[at.wave], &mut self.tracer);
        match op {
            Op::Control(op) => self.follow_control(at, wave, op),
            Op::Scalar(op) => registers.run_scalar(op, wave, at, tracer),
            Op::Lanes(ops) => registers.run_lanes(ops, wave, at, tracer, &mut self.pending),
            Op::Conversion(op) => self.follow_conversion(at, op),
            Op::Move(op) => self.follow_move(at, wave, op),
            Op::Matrix(op) => self.follow_matrix(at, op),
            Op::Memory(op) => {
                self.use_as_address(at, op.route.address_words());
                self.define_destinations(at, wave, &op.route);
            }
            Op::Unsupported(_) => {}
        }
    }

    fn follow_control(&mut self, at: &Position, wave: &Wave, op: &Control) {
        let registers = &mut self.waves[at.wave];
        match *op {
            Control::Branch { condition, .. } => {
                let tested = match condition {
                    Condition::Scc(_) => Sgpr::SCC,
                    Condition::Vcc(_) => Sgpr::VCC,
                    // An undefined EXEC is reported where it is written.
                    Condition::Always | Condition::Exec(_) => return,
                };
                let (bits, origin) = registers.mask(wave, Word::Scalar(tested));
                if bits.may_or_may_not_be_zero() {
                    self.report(origin, Problem::UninitializedCondition, at, at.exec);
                }
            }
            Control::Jump { target, link } => {
                if let Target::Absolute(address) = target {
                    self.use_as_address(at, Word::from(address).run(2));
                }
                self.waves[at.wave].define_scalars(link, 2);
            }
            Control::IndexRegisters { index, .. } => {
                self.use_as_address(at, Word::from(index).run(1))
            }
            Control::ReadPc(to) | Control::ReadClock(to) => registers.define_scalars(to, 2),
            Control::ReadRegister { to, .. } => registers.define_scalars(to, 1),
            Control::Barrier(BarrierStep::SignalAndTest) => registers.define_scalars(Sgpr::SCC, 1),
            Control::Nothing
            | Control::Wait(_)
            | Control::Cache { .. }
            | Control::End
            | Control::Sleep
            | Control::Trap(_)
            | Control::Barrier(_)
            | Control::GridBarrier(_)
            | Control::Interrupt
            | Control::SetMode { .. }
            | Control::StopIndexing => {}
        }
    }

    fn follow_move(&mut self, at: &Position, wave: &Wave, op: &Move) {
        let registers = &mut self.waves[at.wave];
        let lane_number = |lane: Uniform| wave.lane_number(wave.uniform(lane));
        match *op {
            Move::ReadLane { to, from, lane } => {
                let lane = lane.map_or(wave.first_lane(), lane_number);
                registers.set_scalar(to, registers.get(Word::Vector(from), lane));
            }
            Move::WriteLane { to, from, lane } => {
                registers.set(to, lane_number(lane), registers.get(from.into(), 0));
            }
            Move::CountLanes {
                to, mask, addend, ..
            } => self.produce(at, to, |registers, lane| {
                spoilt(first_undefined(
                    [mask, addend].map(|word| registers.get(word, lane)),
                ))
            }),
            Move::Swap { sides, bits } => {
                for lane in lanes_of(at.exec) {
                    let [a, b] = sides.map(|(register, shift)| {
                        let taint = registers.get(Word::Vector(register), lane);
                        Taint {
                            bits: taint.bits >> shift,
                            ..taint
                        }
                    });
                    for ((register, shift), new) in sides.into_iter().zip([b, a]) {
                        let new = Taint {
                            bits: new.bits << shift,
                            ..new
                        };
                        registers.set_part(register, lane, bits << shift, new);
                    }
                }
            }
            Move::SwapLanes {
                registers: pair,
                distance,
                if_disabled,
            } => {
                let writes = Vec::from_iter(lanes_of(at.exec).filter_map(|lane| {
                    let (side, from) = swapped_with(distance, if_disabled, wave, lane)?;
                    let taint = from.map(|from| registers.get(Word::Vector(pair[1 - side]), from));
                    Some((pair[side], lane, taint.unwrap_or_default()))
                }));
                for (register, lane, taint) in writes {
                    registers.set(register, lane, taint);
                }
            }
            Move::Relative { to, from, moves } => {
                self.use_as_address(at, Word::Scalar(Sgpr::M0).run(1));
                let [source, target] = wave.relative_offsets(moves);
                self.produce(at, to.plus(target), |registers, lane| {
                    registers.get(from.plus(source), lane)
                });
            }
            Move::RelativeScalar {
                to,
                from,
                count,
                moves,
            } => {
                let [source, target] = wave.relative_offsets(moves);
                let taints =
                    [0, 1].map(|word| registers.get(Word::from(from).plus(source + word), 0));
                for (word, &taint) in taints[..count].iter().enumerate() {
                    registers.set_scalar(to.plus(target + word), taint);
                }
                self.use_as_address(at, Word::Scalar(Sgpr::M0).run(1));
            }
            Move::Gather {
                to,
                from,
                ref pattern,
            } => self.produce(at, to, |registers, lane| {
                let steering = pattern
                    .steered_by()
                    .map(|by| spoilt(registers.get(Word::Vector(by), lane)));
                let kept = pattern
                    .keeps_old_values()
                    .then(|| registers.get(Word::Vector(to), lane));
                let is_tainted = registers.lanes(Word::Vector(from)) != 0 || kept.is_some();
                let source = is_tainted
                    .then(|| source_lane(pattern, wave, lane))
                    .flatten();
                let value = source
                    .map(|lane| registers.get(Word::Vector(from), lane))
                    .or(kept);
                first_undefined(steering.into_iter().chain(value))
            }),
        }
    }

    /// HIP leaves it undefined what a shuffle gets from an idle lane. The hardware gives zero.
    pub(super) fn spoil_idle_sources(&mut self, at: &Position, wave: &Wave, op: &Op) {
        let Op::Move(Move::Gather {
            to,
            pattern: pattern @ Pattern::Pull { .. },
            ..
        }) = op
        else {
            return;
        };
        if at.exec == low_bits(wave.size() as u32) || at.own.is_some() {
            return;
        }
        for lane in lanes_of(at.exec).filter(|&lane| source_lane(pattern, wave, lane).is_none()) {
            let origin = Origin {
                source: self.tracer.shuffle(at),
                ..Origin::default()
            };
            let bits = u32::MAX;
            self.waves[at.wave].set(*to, lane, Taint { bits, origin });
        }
    }

    /// Rows of padding spoil only their own results, and which those are is not followed.
    fn follow_matrix(&mut self, at: &Position, op: &MatrixOp) {
        let registers = &self.waves[at.wave];
        let mut words = op
            .factors
            .iter()
            .flat_map(|factor| factor.first.run(factor.registers));
        let word = words.find(|&word| registers.lanes(word) & at.exec == at.exec);
        let selector = op
            .positions
            .iter()
            .chain(op.scales.iter().flatten())
            .find(|selector| {
                let bits = |lane| registers.get(Word::Vector(selector.register), lane).bits;
                lanes_of(at.exec)
                    .all(|lane| bits(lane) >> selector.shift << (32 - selector.width) != 0)
            });
        let word = word.or(selector.map(|selector| Word::Vector(selector.register)));
        let product = word.map(|word| registers.get(word, at.first_lane()));
        for (index, addend) in op.addend.first.run(op.addend.registers).enumerate() {
            self.produce(at, op.to.plus(index), |registers, lane| {
                spoilt(product.unwrap_or_else(|| registers.get(addend, lane)))
            });
        }
    }

    /// Each result depends on its own input, on the seed and on the scale's exponent.
    fn follow_conversion(&mut self, at: &Position, op: &Conversion) {
        let (registers, dpp) = (&mut self.waves[at.wave], op.dpp.as_ref());
        let (width, mut results) = (op.to.width(), Vec::new());
        for lane in lanes_of(dpp.map_or(at.exec, |dpp| dpp.written_lanes(at.exec))) {
            let seed = op.seed.map(|seed| registers.get(seed, lane));
            let scale = op.scale.map(|scale| registers.element(scale, lane, 23, 8));
            for (index, input) in op.inputs.iter().enumerate() {
                let from = match dpp {
                    Some(dpp) if index == 0 => dpp.source_of(lane, at.exec),
                    _ => Some(lane),
                };
                let own = from
                    .map(|from| registers.element(input.first, from, input.bit, op.from.width()));
                let taint = spoilt(first_undefined([own, seed, scale].into_iter().flatten()));
                results.push((lane, op.first_bit + index * width, taint));
            }
        }
        for (lane, bit, taint) in results {
            registers.set_element(op.destination, lane, bit, width, taint);
        }
    }

    fn use_as_address(&self, at: &Position, words: impl Iterator<Item = Word>) {
        let registers = &self.waves[at.wave];
        let mut tainted = words.map(|word| (word, registers.lanes(word) & at.exec));
        if let Some((word, lanes)) = tainted
            .find(|&(_, lanes)| lanes != 0)
            .filter(|_| at.tag != Some(Tag::Own))
        {
            let origin = registers.get(word, lanes.trailing_zeros() as usize).origin;
            self.report(origin, Problem::UninitializedAddress, at, lanes);
        }
    }

    /// Gives each enabled lane of `to` a taint that depends on the registers as they were before.
    fn produce(&mut self, at: &Position, to: Vgpr, taint: impl Fn(&Registers, usize) -> Taint) {
        let registers = &mut self.waves[at.wave];
        let mut row = [Taint::default(); LANES];
        lanes_of(at.exec).for_each(|lane| row[lane] = taint(registers, lane));
        lanes_of(at.exec).for_each(|lane| registers.set(to, lane, row[lane]));
    }
}
