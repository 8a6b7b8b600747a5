//! The text of reports, in full for one finding and by sentence for the rest.

use super::*;
use crate::{Access, AccessKind, Kind, LaunchShape, Launches, Space};

const PLAIN: Renderer = Renderer {
    color: false,
    is_verbose: false,
    working_dir: None,
    pid: Some(4711),
};

fn frame(function: &str, file: &Path, line: u32, column: u32) -> Frame {
    Frame {
        function: Some(function.into()),
        file: Some(file.display().to_string()),
        line: Some(line),
        column: Some(column),
        ..Frame::default()
    }
}

fn bad_write(kind: Kind, object: Object) -> Finding {
    let access = Some(Access {
        kind: AccessKind::Write,
        size: 4,
        address: 0xfa0,
    });
    Finding {
        access,
        object: Some(object),
        ..Finding::new(kind)
    }
}

fn last_line(finding: &Finding) -> String {
    PLAIN.finding(finding).lines().last().unwrap().to_owned()
}

#[test]
fn a_whole_report() {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("scale.hip");
    std::fs::write(&source, "// first\r\n\t/* é */ store(y);\r\n").unwrap();
    let in_main = |line| vec![frame("main", &source, line, 5)];
    let object = Object {
        allocated: in_main(17),
        freed: in_main(19),
        ..Object::new(Space::Device, 4000, 8)
    };
    let stripped = Frame {
        module: Some("/lib/app.so".into()),
        offset: Some(0x12),
        ..Frame::default()
    };
    let finding = Finding {
        kernel: Some("scale(float*)".into()),
        thread: Some([232, 0, 0]),
        block: Some([3, 0, 0]),
        stack: vec![
            frame("store", Path::new("/sdk/include/hip/a.h"), 7, 1),
            frame("scale(float*)", &source, 2, 11),
        ],
        launch: Some(LaunchShape {
            grid: [4, 1, 1],
            block: [256, 1, 1],
        }),
        launched: [vec![stripped], in_main(21)].concat(),
        ..bad_write(Kind::HeapUseAfterFree, object)
    };
    let renderer = Renderer {
        working_dir: Some(dir.path().into()),
        ..PLAIN
    };
    let expected = "\
==4711== ERROR: hipsan: heap-use-after-free in scale(float*)
WRITE of size 4 at 0xfa0 by thread (232,0,0) of block (3,0,0)
    #0 store /sdk/include/hip/a.h:7:1
    #1 scale(float*) scale.hip:2:11
     2 |     /* é */ store(y);
       |             ^
0xfa0 is 8 bytes inside a 4000-byte device allocation, allocated at
    #0 main scale.hip:17:5
and freed at
    #0 main scale.hip:19:5
The kernel was launched with <<<(4,1,1), (256,1,1)>>> at
    #0 ?? (/lib/app.so+0x12)
    #1 main scale.hip:21:5
";
    assert_eq!(renderer.finding(&finding), expected);
}

#[test]
fn the_address_is_placed_against_its_object() {
    let place = |size, offset| {
        last_line(&bad_write(
            Kind::HeapBufferOverflow,
            Object::new(Space::Device, size, offset),
        ))
    };
    assert_eq!(
        place(16, -1),
        "0xfa0 is 1 byte before a 16-byte device allocation"
    );
    assert_eq!(
        place(80, 80),
        "0xfa0 is 0 bytes after an 80-byte device allocation"
    );
    assert_eq!(
        place(16, 14),
        "0xfa0 is 14 bytes inside, and the access ends 2 bytes after, a 16-byte device allocation"
    );
    assert_eq!(
        place(0, i64::MIN),
        "0xfa0 is 9223372036854775808 bytes before a 0-byte device allocation"
    );
}

#[test]
fn variables_are_named_with_their_declaration() {
    let object = Object {
        name: Some("window".into()),
        declared: Some(Frame {
            file: Some("/a.hip".into()),
            line: Some(3),
            ..Frame::default()
        }),
        ..Object::new(Space::Stack, 32, 4)
    };
    assert_eq!(
        last_line(&bad_write(Kind::StackUseAfterScope, object)),
        "0xfa0 is 4 bytes inside the 32-byte local variable 'window' whose scope has ended, declared at /a.hip:3"
    );
}

#[test]
fn findings_without_an_access_say_what_happened() {
    let free = |kind, offset| Finding {
        object: Some(Object::new(Space::DeviceHeap, 48, offset)),
        ..Finding::new(kind)
    };
    assert_eq!(
        last_line(&free(Kind::DoubleFree, 0)),
        "The pointer is the start of a 48-byte device heap block"
    );
    assert_eq!(
        last_line(&free(Kind::BadFree, 16)),
        "The pointer is 16 bytes inside a 48-byte device heap block"
    );
    let assertion = Finding {
        message: Some("i < n".into()),
        thread: Some([1, 2, 3]),
        ..Finding::new(Kind::AssertionFailure)
    };
    assert_eq!(
        last_line(&assertion),
        "ASSERTION `i < n` failed by thread (1,2,3)"
    );
}

#[test]
fn the_programs_text_cannot_steer_the_terminal() {
    let finding = Finding {
        kernel: Some("\x1b[2J\nné\u{202e}".into()),
        ..Finding::new(Kind::Trap)
    };
    let text = PLAIN.finding(&finding);
    assert!(
        text.contains(r"trap in \u{1b}[2J\nné\u{202e}") && !text.contains('\x1b'),
        "{text}"
    );
    let colored = Renderer {
        color: true,
        ..PLAIN
    }
    .finding(&finding);
    assert!(colored.starts_with("\x1b[1;31m==") && !colored.contains("\x1b[2J"));
}

#[test]
fn a_missing_or_shorter_source_leaves_out_the_excerpt() {
    for (file, line) in [
        ("/no/such/file.hip", 1),
        ("/dev/zero", 1),
        (concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), 9999),
    ] {
        let finding = Finding {
            stack: vec![frame("f", Path::new(file), line, 1)],
            ..Finding::new(Kind::Trap)
        };
        assert_eq!(last_line(&finding), format!("    #0 f {file}:{line}:1"));
    }
}

#[test]
fn the_summary_warns_of_what_was_not_checked() {
    let summary = |checked, unchecked, lost| {
        PLAIN.summary(&Summary {
            findings: 0,
            counts: Vec::new(),
            launches: Launches {
                checked,
                binary: 0,
                unchecked,
            },
            unchecked_kernels: (0..unchecked).map(|index| format!("k{index}")).collect(),
            lost,
            ..Summary::default()
        })
    };
    assert!(summary(0, 1, 0).contains("NO KERNEL WAS CHECKED"));
    let partly = summary(2, 7, 3);
    assert!(
        !partly.contains("NO KERNEL")
            && partly.contains("k3; k4; and 2 more")
            && partly.contains("3 more errors")
    );
    let idle = summary(0, 0, 0);
    assert!(
        !idle.contains("WARNING")
            && idle.ends_with("no findings; 0 launches checked, 0 unchecked\n")
    );
}

#[test]
fn a_librarys_frames_take_one_line_and_its_call_is_quoted() {
    let dir = tempfile::tempdir().unwrap();
    let source = dir.path().join("app.hip");
    std::fs::write(&source, "hipblasSaxpy(y);\n").unwrap();
    let inside = |function: Option<&str>, library: &str| Frame {
        function: function.map(Into::into),
        module: Some(format!("/opt/rocm/lib/{library}")),
        offset: Some(0x10),
        ..Frame::default()
    };
    let finding = Finding {
        launched: vec![
            inside(None, "librocblas.so.5"),
            inside(Some("rocblas_saxpy"), "librocblas.so.5"),
            inside(Some("hipblasSaxpy"), "libhipblas.so.3"),
            frame("update()", &source, 1, 1),
            inside(Some("flush"), "librocksdb.so.9"),
        ],
        ..Finding::new(Kind::WildAccess)
    };
    let renderer = Renderer {
        working_dir: Some(dir.path().into()),
        ..PLAIN
    };
    let text = renderer.finding(&finding);
    let (_, stack) = text.split_once("The kernel was launched at\n").unwrap();
    assert_eq!(
        Vec::from_iter(stack.lines().map(str::trim)),
        [
            "#0-2 hipblasSaxpy (in libhipblas.so.3)",
            "#3 update() app.hip:1:1",
            "1 | hipblasSaxpy(y);",
            "| ^",
            "#4 flush (/opt/rocm/lib/librocksdb.so.9+0x10)"
        ]
    );
}

#[test]
fn a_librarys_kernel_is_told_by_the_users_line_unless_all_is_asked_for() {
    let long = format!(
        "void launch<Loop<Policy<{}> > >(Driver)",
        "Device, ".repeat(20)
    );
    let header = Path::new("/deps/core/src/Kokkos_Launch.hpp");
    let argument = |name: &str| crate::Argument {
        name: name.into(),
        value: "1".into(),
        object: None,
    };
    let finding = Finding {
        kernel: Some(long.clone()),
        stack: vec![
            frame("body()", Path::new("/app/main.cpp"), 4, 2),
            frame("inner()", header, 5, 1),
            frame(&long, header, 6, 1),
        ],
        arguments: vec![argument("n"), argument("driver.chunk")],
        ..Finding::new(Kind::Trap)
    };
    assert_eq!(
        PLAIN.finding(&finding),
        "==4711== ERROR: hipsan: trap at /app/main.cpp:4:2 in void launch<Loop<Policy<...> > >(Driver)
TRAP executed
    #0 body() /app/main.cpp:4:2
    #1-2 void launch<Loop<Policy<...> > >(Driver) /deps/core/src/Kokkos_Launch.hpp:6:1
Its arguments are n = 1, and 1 more
"
    );
    let verbose = Renderer {
        is_verbose: true,
        ..PLAIN
    };
    let text = verbose.finding(&finding);
    assert!(text.contains(&format!("#2 {long} ")) && text.contains("#1 inner() "));
    assert!(text.ends_with("n = 1, driver.chunk = 1\n"));
}
