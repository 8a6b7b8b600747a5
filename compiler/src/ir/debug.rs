//! Metadata, and the debug information that reports are made of.

use std::path::Path;

use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::{LLVMContextRef, LLVMMetadataRef};

use super::shim::*;
use super::{Value, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Metadata(pub(super) LLVMMetadataRef);

impl Metadata {
    fn optional(raw: LLVMMetadataRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    pub(super) fn node(context: LLVMContextRef, operands: &[Self]) -> Value {
        let start = operands.as_ptr().cast_mut().cast();
        let node = llvm!(LLVMMDNodeInContext2(context, start, operands.len()));
        Value(llvm!(LLVMMetadataAsValue(context, node)))
    }
}

/// A line of a source file, in a function or outside any.
pub(crate) struct SourceLine {
    /// The linkage name.
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: u32,
}

impl SourceLine {
    fn new(scope: LLVMMetadataRef, file: LLVMMetadataRef, line: u32) -> Self {
        let function = Metadata::optional(llvm!(hipsan_subprogram_of(scope)))
            .map(|node| text(|length| llvm!(hipsan_subprogram_symbol(node.0, length))));
        let file = Metadata::optional(file).map(|file| {
            let folder = text(|length| llvm!(LLVMDIFileGetDirectory(file.0, length)));
            let name = text(|length| llvm!(LLVMDIFileGetFilename(file.0, length)));
            Path::new(&folder).join(name).display().to_string()
        });
        Self {
            function,
            file,
            line,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DebugLocation(pub(super) LLVMMetadataRef);

impl DebugLocation {
    /// Zero where the optimiser has merged code from several lines.
    pub(crate) fn line(self) -> u32 {
        llvm!(LLVMDILocationGetLine(self.0))
    }

    pub(crate) fn column(self) -> u32 {
        llvm!(LLVMDILocationGetColumn(self.0))
    }

    pub(crate) fn source_line(self) -> SourceLine {
        let scope = llvm!(LLVMDILocationGetScope(self.0));
        SourceLine::new(scope, llvm!(LLVMDIScopeGetFile(scope)), self.line())
    }

    /// The function whose source this is in, as [`Value::subprogram`] names it.
    pub(crate) fn subprogram(self) -> Option<Metadata> {
        Metadata::optional(llvm!(hipsan_subprogram_of(LLVMDILocationGetScope(self.0))))
    }

    pub(crate) fn inlined_at(self) -> Option<Self> {
        Metadata::optional(llvm!(LLVMDILocationGetInlinedAt(self.0))).map(|node| Self(node.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DebugVariable(pub(crate) Metadata);

impl DebugVariable {
    pub(crate) fn name(self) -> String {
        text(|length| llvm!(hipsan_debug_variable_name(self.0.0, length)))
    }

    pub(crate) fn source_line(self) -> SourceLine {
        let node = self.0.0;
        let (scope, file) = llvm!((LLVMDIVariableGetScope(node), LLVMDIVariableGetFile(node)));
        SourceLine::new(scope, file, llvm!(LLVMDIVariableGetLine(node)))
    }
}

impl Value {
    /// Of an instruction.
    pub(crate) fn debug_location(self) -> Option<DebugLocation> {
        Metadata::optional(llvm!(LLVMInstructionGetDebugLoc(self.0))).map(|at| DebugLocation(at.0))
    }

    /// Of a function.
    pub(crate) fn subprogram(self) -> Option<Metadata> {
        Metadata::optional(llvm!(LLVMGetSubprogram(self.0)))
    }

    /// Of a function: the line on which it is declared.
    pub(crate) fn opening_location(self) -> Option<DebugLocation> {
        let scope = self.subprogram()?.0;
        let line = llvm!(LLVMDISubprogramGetLine(scope));
        let none = std::ptr::null_mut();
        Some(DebugLocation(llvm!(LLVMDIBuilderCreateDebugLocation(
            self.context(),
            line,
            0,
            scope,
            none
        ))))
    }

    /// The source variable that this global, alloca or argument stores.
    pub(crate) fn debug_variable(self) -> Option<DebugVariable> {
        Metadata::optional(llvm!(hipsan_debug_variable(self.0))).map(DebugVariable)
    }

    /// Of a constant, or of an operand of a metadata node.
    pub(crate) fn as_metadata(self) -> Metadata {
        Metadata(llvm!(LLVMValueAsMetadata(self.0)))
    }

    /// The text, if this operand of a metadata node is a string.
    pub(crate) fn as_metadata_string(self) -> Option<String> {
        Self::optional(llvm!(LLVMIsAMDString(self.0)))?;
        Some(text(|length| llvm!(LLVMGetMDString(self.0, length))))
    }

    pub(super) fn node_operands(self) -> Vec<Self> {
        let mut operands = vec![std::ptr::null_mut(); llvm!(LLVMGetMDNodeNumOperands(self.0)) as _];
        llvm!(LLVMGetMDNodeOperands(self.0, operands.as_mut_ptr()));
        operands.into_iter().filter_map(Self::optional).collect()
    }
}
