//! Metadata, and the debug information that reports are made of.

use std::path::Path;

use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::{LLVMContextRef, LLVMMetadataRef};

use super::shim::*;
use super::{DebugLocation, DebugVariable, Metadata, Value, text};

impl Metadata {
    pub(super) fn node(context: LLVMContextRef, operands: &[Self]) -> Value {
        let start = operands.as_ptr().cast_mut().cast();
        let node = llvm!(LLVMMDNodeInContext2(context, start, operands.len()));
        llvm!(Value::from_raw(LLVMMetadataAsValue(context, node)))
    }
}

/// A line of a source file, in a function or outside any.
pub(crate) struct SourceLine {
    /// The linkage name.
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: u32,
}

fn present(raw: LLVMMetadataRef) -> Option<LLVMMetadataRef> {
    (!raw.is_null()).then_some(raw)
}

impl SourceLine {
    /// # Safety
    /// `scope` is null or a `DIScope`, and `file` is null or a `DIFile`.
    #[allow(unsafe_code, reason = "takes pointers from LLVM")]
    unsafe fn new(scope: LLVMMetadataRef, file: LLVMMetadataRef, line: u32) -> Self {
        let function = present(llvm!(hipsan_subprogram_of(scope)))
            .map(|node| text(|length| llvm!(hipsan_subprogram_symbol(node, length))));
        let file = present(file).map(|file| {
            let folder = text(|length| llvm!(LLVMDIFileGetDirectory(file, length)));
            let name = text(|length| llvm!(LLVMDIFileGetFilename(file, length)));
            Path::new(&folder).join(name).display().to_string()
        });
        Self {
            function,
            file,
            line,
        }
    }
}

impl DebugLocation {
    /// Zero where the optimiser has merged code from several lines.
    pub(crate) fn line(self) -> u32 {
        llvm!(LLVMDILocationGetLine(self.raw()))
    }

    pub(crate) fn column(self) -> u32 {
        llvm!(LLVMDILocationGetColumn(self.raw()))
    }

    pub(crate) fn source_line(self) -> SourceLine {
        let scope = llvm!(LLVMDILocationGetScope(self.raw()));
        llvm!(SourceLine::new(
            scope,
            LLVMDIScopeGetFile(scope),
            self.line()
        ))
    }

    /// The function whose source this is in, as [`Value::subprogram`] names it.
    pub(crate) fn subprogram(self) -> Option<Metadata> {
        llvm!(
            present(hipsan_subprogram_of(LLVMDILocationGetScope(self.raw())))
                .map(|node| Metadata::from_raw(node))
        )
    }

    pub(crate) fn inlined_at(self) -> Option<Self> {
        llvm!(present(LLVMDILocationGetInlinedAt(self.raw())).map(|node| Self::from_raw(node)))
    }
}

impl DebugVariable {
    pub(crate) fn as_metadata(self) -> Metadata {
        llvm!(Metadata::from_raw(self.raw()))
    }

    pub(crate) fn name(self) -> String {
        text(|length| llvm!(hipsan_debug_variable_name(self.raw(), length)))
    }

    pub(crate) fn source_line(self) -> SourceLine {
        let node = self.raw();
        let (scope, file) = llvm!((LLVMDIVariableGetScope(node), LLVMDIVariableGetFile(node)));
        llvm!(SourceLine::new(scope, file, LLVMDIVariableGetLine(node)))
    }
}

impl Value {
    /// Of an instruction.
    pub(crate) fn debug_location(self) -> Option<DebugLocation> {
        llvm!(
            present(LLVMInstructionGetDebugLoc(self.raw_instruction()))
                .map(|at| DebugLocation::from_raw(at))
        )
    }

    /// Of a function.
    pub(crate) fn subprogram(self) -> Option<Metadata> {
        llvm!(present(LLVMGetSubprogram(self.raw_function())).map(|node| Metadata::from_raw(node)))
    }

    /// Of a function: the line on which it is declared.
    pub(crate) fn opening_location(self) -> Option<DebugLocation> {
        let scope = self.subprogram()?.raw();
        let line = llvm!(LLVMDISubprogramGetLine(scope));
        let none = std::ptr::null_mut();
        Some(llvm!(DebugLocation::from_raw(
            LLVMDIBuilderCreateDebugLocation(self.context(), line, 0, scope, none)
        )))
    }

    /// The source variable that this global, alloca or argument stores.
    pub(crate) fn debug_variable(self) -> Option<DebugVariable> {
        llvm!(present(hipsan_debug_variable(self.raw())).map(|node| DebugVariable::from_raw(node)))
    }

    /// Of a constant, or of an operand of a metadata node.
    pub(crate) fn as_metadata(self) -> Metadata {
        llvm!(Metadata::from_raw(LLVMValueAsMetadata(self.raw())))
    }

    /// If this operand of a metadata node is a source variable.
    pub(crate) fn as_debug_variable(self) -> Option<DebugVariable> {
        use LLVMMetadataKind::*;
        let node = self.as_metadata().raw();
        let kind = llvm!(LLVMGetMetadataKind(node));
        matches!(
            kind,
            LLVMDILocalVariableMetadataKind | LLVMDIGlobalVariableMetadataKind
        )
        .then(|| llvm!(DebugVariable::from_raw(node)))
    }

    /// The text, if this operand of a metadata node is a string.
    pub(crate) fn as_metadata_string(self) -> Option<String> {
        llvm!(Self::optional(LLVMIsAMDString(self.raw())))?;
        Some(text(|length| llvm!(LLVMGetMDString(self.raw(), length))))
    }

    pub(super) fn node_operands(self) -> Vec<Self> {
        assert!(!llvm!(LLVMIsAMDNode(self.raw())).is_null());
        let mut operands =
            vec![std::ptr::null_mut(); llvm!(LLVMGetMDNodeNumOperands(self.raw())) as _];
        llvm!(LLVMGetMDNodeOperands(self.raw(), operands.as_mut_ptr()));
        operands
            .into_iter()
            .filter_map(|raw| llvm!(Self::optional(raw)))
            .collect()
    }
}
