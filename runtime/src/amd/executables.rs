//! Follows the loading of code objects: binds the checked ones, and learns every kernel's name.

use anyhow::{Context, Result, ensure};
use hipsan_abi::answers::Questions;
use hipsan_abi::symbols;
use hipsan_host::{Checking, demangle};

use super::{agent_memory, binaries};
use crate::device::DeviceId;
use crate::heap_service;
use crate::hsa::{self, Agent, Executable, Handle, LoadedCode, SUCCESS, Status};
use crate::interpose::{Out, interpose};
use crate::objects::{Kind, Layer, Object};
use crate::os::exit::at_exit;
use crate::process::{with_registry, with_session};
use crate::registry::amd::{CodeObject, LoadedKernel};
use crate::session::Session;
use crate::stack::capture_stack;

/// HIP's own kernels, which count as neither checked nor unchecked.
const RUNTIME_KERNELS: &str = "__amd_rocclr_";

interpose! {
    from hsa::LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "calls HSA")]
    fn [hsa_executable_load_agent_code_object](
        executable: Executable, agent: Agent, reader: Handle, options: u64, loaded: Out<LoadedCode>,
    ) |_, real| {
        let mut code = LoadedCode::default();
        // SAFETY: only the result has another place.
        let status = unsafe { real(executable, agent, reader, options, (&mut code).into()) };
        if status == SUCCESS {
            loaded.set(code);
            with_session(|session| load(session, executable, agent, code));
        }
        status
    };

    /// The image only reaches the device during the real call, so it is bound afterwards.
    fn [hsa_executable_freeze](executable: Executable, options: u64) |call| {
        let status = call();
        if status == SUCCESS {
            let is_of_rocm = binaries::passes_through_rocm(&capture_stack());
            with_session(|session| bind(session, executable, is_of_rocm));
            // The code's library has registered its destructor by now, so this runs first, and an
            // exit can be told from a `dlclose`.
            at_exit(|| with_registry(|it| it.amd.is_exiting = true));
        }
        status
    };

    fn [hsa_executable_destroy](executable: Executable) |call| {
        with_session(|session| unload(session, executable));
        call()
    };
}

fn load(
    session: &mut Session,
    executable: Executable,
    agent: Agent,
    code: LoadedCode,
) -> Result<()> {
    let addresses = code.addresses()?;
    let image = Object::new(
        addresses.start,
        addresses.end - addresses.start,
        Kind::Coarse,
    );
    let code = CodeObject {
        executable,
        agent,
        addresses,
    };
    with_registry(|it| it.amd.code_objects.push(code));
    session.add(image).map(drop)
}

fn bind(session: &mut Session, executable: Executable, is_of_rocm: bool) -> Result<()> {
    let symbols = executable.symbols()?;
    // With this, HIP sizes a launch's segment by the arguments that it knows of.
    let has_whole_segments =
        std::env::var_os("ROC_SKIP_KERNEL_ARG_COPY").is_none_or(|it| it == "0");
    let code_objects = with_registry(|it| {
        let all = it.amd.code_objects.iter();
        Vec::from_iter(all.filter(|code| code.executable == executable).cloned())
    });
    for CodeObject {
        agent, addresses, ..
    } in code_objects
    {
        let own = symbols.iter().filter(|it| addresses.contains(&it.address));
        let kernels = own.clone().filter(|symbol| symbol.is_kernel);
        let state = own.clone().find(|symbol| symbol.name == symbols::MODULE);
        let open = || agent_memory::open(agent);
        let module = state
            .map(|state| session.load_module(DeviceId(agent.handle()), state.address, open))
            .transpose()
            .with_context(|| {
                let kernel = kernels.clone().next();
                let kernel = kernel.map_or("no kernel".into(), |it| demangle(&it.name));
                format!("cannot check the code object that holds {kernel}")
            })?;
        let kernels = kernels.filter(|symbol| !symbol.name.starts_with(RUNTIME_KERNELS));
        if kernels.clone().next().is_some() {
            binaries::share_table(session, agent)?;
        }
        for symbol in kernels {
            let mut kernel = session.kernel(module, &symbol.name);
            if kernel.checking == Checking::None {
                kernel.checking =
                    binaries::checking(&session.options, &symbol.name, symbol.address, is_of_rocm);
            }
            let answers = Questions::seal_offset(kernel.argument_bytes() as u32);
            ensure!(
                kernel.questions.is_empty()
                    || answers + kernel.questions.bytes() <= symbol.segment_bytes,
                "cannot check {}: its arguments leave no room for their bounds",
                demangle(&symbol.name)
            );
            if !has_whole_segments {
                kernel.questions = Default::default();
            }
            let loaded = LoadedKernel {
                kernel,
                least_stack: symbol.least_stack,
                segment_bytes: symbol.segment_bytes,
            };
            with_registry(|it| it.amd.kernels.insert(symbol.address, loaded));
        }
    }
    heap_service::start_if_needed(session)
}

fn unload(session: &mut Session, executable: Executable) -> Result<()> {
    let gone = with_registry(|it| {
        let is_gone = |code: &mut CodeObject| code.executable == executable;
        let gone = Vec::from_iter(it.amd.code_objects.extract_if(.., is_gone));
        for code in &gone {
            let kernels = it
                .amd
                .kernels
                .extract_if(code.addresses.clone(), |_, _| true);
            kernels.for_each(drop);
        }
        gone
    });
    for code in gone {
        session.unload_modules(code.addresses.clone())?;
        session.remove_within(Layer::Coarse, code.addresses)?;
    }
    Ok(())
}
