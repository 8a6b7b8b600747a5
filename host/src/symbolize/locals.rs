//! Finds the local variable that lies at an offset in a function's stack frame.

use std::path::PathBuf;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, Operation, UnitOffset, UnitRef};

use super::Reader;
use crate::origin::tidy_path;
use crate::{Frame, Object, Space};

type Entry<'a> = DebuggingInformationEntry<'a, 'a, Reader>;
type Unit<'a> = UnitRef<'a, Reader>;

/// More typedefs and qualifiers than this can only be a cycle.
const MAX_TYPE_DEPTH: u32 = 32;

/// `pc` is an instruction of the function. The result has the offset within the variable.
pub(super) fn variable_at(dwarf: &gimli::Dwarf<Reader>, pc: u64, offset: u64) -> Option<Object> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        if let found @ Some(_) = in_unit(unit.unit_ref(dwarf), pc, offset) {
            return found;
        }
    }
    None
}

fn in_unit(unit: Unit<'_>, pc: u64, offset: u64) -> Option<Object> {
    // For each entry above the present one, whether it has code at `pc`, if it is a scope at all.
    let mut scopes = Vec::<Option<bool>>::new();
    let (mut entries, mut depth, mut out_of_scope) = (unit.entries(), 0, None);
    while let Some((step, entry)) = entries.next_dfs().ok()? {
        depth += step;
        scopes.truncate(usize::try_from(depth).ok()?);
        let mut around = scopes.iter().flatten();
        if matches!(
            entry.tag(),
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
        ) && around.next() == Some(&true)
            && let Some(variable) = covering(unit, entry, offset)
        {
            // Variables of different scopes may share their bytes.
            if around.all(|&runs| runs) {
                return Some(variable);
            }
            out_of_scope.get_or_insert(variable);
        }
        let is_scope = matches!(
            entry.tag(),
            gimli::DW_TAG_subprogram
                | gimli::DW_TAG_inlined_subroutine
                | gimli::DW_TAG_lexical_block
        );
        scopes.push(is_scope.then(|| has_code_at(unit, entry, pc)));
    }
    out_of_scope
}

fn has_code_at(unit: Unit<'_>, entry: &Entry<'_>, pc: u64) -> bool {
    unit.die_ranges(entry).is_ok_and(|mut ranges| {
        std::iter::from_fn(|| ranges.next().ok()?)
            .any(|range| (range.begin..range.end).contains(&pc))
    })
}

fn covering(unit: Unit<'_>, variable: &Entry<'_>, offset: u64) -> Option<Object> {
    let offset = offset.checked_sub(frame_offset(unit, variable)?)?;
    // An inlined copy has only its location to itself.
    let original = reference(variable, gimli::DW_AT_abstract_origin).unwrap_or(variable.offset());
    let variable = unit.entry(original).ok()?;
    let size = size_of(
        unit,
        reference(&variable, gimli::DW_AT_type)?,
        MAX_TYPE_DEPTH,
    )?;
    (offset < size).then(|| Object {
        name: attribute(&variable, gimli::DW_AT_name).and_then(|name| text(unit, name)),
        declared: declaration(unit, &variable),
        ..Object::new(Space::Stack, size, offset as i64)
    })
}

fn frame_offset(unit: Unit<'_>, variable: &Entry<'_>) -> Option<u64> {
    let of = |expression: gimli::Expression<Reader>| {
        let mut operations = expression.operations(unit.encoding());
        let Operation::FrameOffset { offset } = operations.next().ok()?? else {
            return None;
        };
        match operations.next().ok()? {
            Some(Operation::PlusConstant { value }) => value.checked_add_signed(offset),
            _ => offset.try_into().ok(),
        }
    };
    match attribute(variable, gimli::DW_AT_location)? {
        AttributeValue::Exprloc(expression) => of(expression),
        list => {
            let mut locations = unit.attr_locations(list).ok()??;
            std::iter::from_fn(|| locations.next().ok()?).find_map(|location| of(location.data))
        }
    }
}

fn size_of(unit: Unit<'_>, ty: UnitOffset, depth: u32) -> Option<u64> {
    let mut tree = unit.entries_tree(Some(ty)).ok()?;
    let root = tree.root().ok()?;
    let entry = root.entry();
    match (number(entry, gimli::DW_AT_byte_size), entry.tag()) {
        (Some(size), _) => return Some(size),
        (None, gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type) => return Some(8),
        _ => {}
    }
    let mut size = size_of(
        unit,
        reference(entry, gimli::DW_AT_type)?,
        depth.checked_sub(1)?,
    )?;
    let mut dimensions = root.children();
    while let Some(dimension) = dimensions.next().ok()? {
        size = size.checked_mul(number(dimension.entry(), gimli::DW_AT_count).unwrap_or(1))?;
    }
    Some(size)
}

fn declaration(unit: Unit<'_>, variable: &Entry<'_>) -> Option<Frame> {
    let AttributeValue::FileIndex(index) = attribute(variable, gimli::DW_AT_decl_file)? else {
        return None;
    };
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let parts = [
        header.directory(0),
        file.directory(header),
        Some(file.path_name()),
    ];
    let path: PathBuf = parts
        .into_iter()
        .filter_map(|part| text(unit, part?))
        .collect();
    Some(Frame {
        file: Some(tidy_path(&path.to_string_lossy())),
        line: number(variable, gimli::DW_AT_decl_line)?.try_into().ok(),
        ..Frame::default()
    })
}

fn attribute(entry: &Entry<'_>, name: DwAt) -> Option<AttributeValue<Reader>> {
    entry.attr_value(name).ok()?
}

fn number(entry: &Entry<'_>, name: DwAt) -> Option<u64> {
    attribute(entry, name)?.udata_value()
}

fn reference(entry: &Entry<'_>, name: DwAt) -> Option<UnitOffset> {
    match attribute(entry, name)? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

fn text(unit: Unit<'_>, value: AttributeValue<Reader>) -> Option<String> {
    Some(String::from_utf8_lossy(&unit.attr_string(value).ok()?).into_owned())
}
