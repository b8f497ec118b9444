//! Recordings and controls in the forms that people save them in.

use std::f64::consts::PI;
use std::fs;

use stiction::{Controls, FitOptions, Recording, RecordingOptions, Result, Scene, Unknown, identify};

use crate::folder::Folder;

const SCENE: &str = r#"<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>
  <body name="block" pos="0 0 0.1"><freejoint/><geom name="block" type="box" size="0.1 0.1 0.1" mass="1"/></body>
  <body name="Arm" pos="0 3 1"><joint name="Würfel"/><geom name="Tip" size="0.1"/></body>
  <body name="arm" pos="0 5 1"><joint name="rail" type="slide"/><geom size="0.1"/></body>
</worldbody></mujoco>"#;

struct Bench(Folder, Scene);

impl Bench {
    fn new() -> Self {
        let folder = Folder::with(SCENE);
        let scene = Scene::load(folder.0.path().join("scene.xml")).unwrap();
        Self(folder, scene)
    }

    fn load(&self, contents: impl AsRef<[u8]>, columns: &[(&str, &str)]) -> Result<Recording> {
        let options = columns.iter().fold(RecordingOptions::default(), |all, (theirs, ours)| all.column(theirs, ours));
        Recording::load_with(&self.1.model, self.0.write("a.csv", contents).0.path().join("a.csv"), &options)
    }

    /// The times of a file, and the values that its `block.fx` gives a run at 0, 0.01 and 0.02 s.
    #[track_caller]
    fn read(&self, contents: impl AsRef<[u8]>, columns: &[(&str, &str)]) -> (Vec<f64>, [f64; 3]) {
        let shown = String::from_utf8_lossy(contents.as_ref()).into_owned();
        let recording = self.load(contents, columns).unwrap_or_else(|error| panic!("{error}\n{shown}"));
        let options = columns.iter().fold(RecordingOptions::default(), |all, (theirs, ours)| all.column(theirs, ours));
        let controls = Controls::load_with(&self.1.model, recording.name(), &options).unwrap();
        let forces = [0, 5, 10].map(|step| {
            let mut scene = self.1.clone();
            controls.apply(&scene.model, &scene.params, &mut scene.state, step).unwrap();
            scene.get("block.fx").unwrap()
        });
        (recording.times().to_vec(), forces)
    }

    /// The name and value that a `set` column gives.
    fn setting(&self, header: &str, cell: &str) -> (String, f64) {
        let path = self.0.write("a.csv", format!("time;set {header}\n0;{cell}\n")).0.path().join("a.csv");
        let (quantity, value) = Controls::load(&self.1.model, path).unwrap().settings()[0].clone();
        (quantity.to_string(), value)
    }
}

const CLEAN: &str = "time,block.fx\n0,0.0197\n0.01,-1.234\n0.02,1500\n";

fn clean() -> (Vec<f64>, [f64; 3]) {
    (vec![0.0, 0.01, 0.02], [0.0197, -1.234, 1500.0])
}

#[test]
fn every_form_gives_the_bits_of_the_clean_file() {
    let (bench, body) = (Bench::new(), CLEAN.split_once('\n').unwrap().1);
    let forms = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', ",,\n,,,\n \n"),
        CLEAN.replace('-', "−").replace("15", "１５"),
        format!("sep=:\n{}", CLEAN.replace(',', ":")),
        format!("Slide \"3, dry\nTime,12:30\n100,Hz\n# time and block.fx\n\n{CLEAN}\nMean,3\nExported by Anna\n"),
        format!("```csv\n{CLEAN}```\n"),
        format!("{CLEAN}3 rows\n"),
        format!("\"Time\n(s)\",\"block.fx\n(N)\"\n{body}"),
        format!("# {}", CLEAN.replace(',', " ")),
        format!("\"Time\", \"BLOCK.FX\"\n-,-\n# 0,7\n{body}"),
        "time;block.fx\n0;0,0197\n0,01;-1,234\n0,02;1500\n".into(),
        "time;block.fx [mN]\n0;19,7\n0,01;-1.234\n0,02;1.500.000\n".into(),
        "time,block.fx (mN)\n0,19.7\n0.01,\"-1,234\"\n0.02,\"1,500,000.0\"\n".into(),
        "time\tblock.fx\n0\t1,97E-2\n0,01\t-1,234\n0,02\t1\u{a0}500\n".into(),
        "time (ms) block.fx [kN]\n0 1.97e-5\n10 -0.001234\n20 1.5D+00\n".into(),
        "block.fx,time\n[mN],ms\n19.7,0\n-1234,10\n1.5e6,20\n".into(),
        "Time_MS,block.fx in newtons\n0,0.0197\n10,-1.234\n20,1500\n".into(),
        ",note,time,block.fx,imu.x\n#0,\"a,\nb\",0,0.0197,inf\n1,,0.01,-1.234\n2,ü,0.02,1500,x\n".into(),
    ];
    for form in forms {
        assert_eq!(bench.read(&form, &[]), clean(), "{form}");
    }
    let wide = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(bench.read(wide, &[]), clean());
    assert_eq!(bench.read(b"Pr\xfcfung\ntime [\xb5s],block.fx\n0,0.0197\n1e4,-1.234\n2e4,1500\n", &[]), clean());
    for marker in ["", "NaN", "NA", "#N/A", "null", "-"] {
        assert_eq!(bench.read(CLEAN.replace("-1.234", marker), &[]).1, [0.0197, 0.0197, 1500.0]);
    }
}

#[test]
fn clock_times_lose_no_digit() {
    let bench = Bench::new();
    for (header, times) in [
        ("time", ["1700000000.123456789", "1700000000.133456789", "1.700000000143456789e9"]),
        ("time", ["1700000000123", "1700000000133", "1700000000143"]),
        ("time [ns]", ["1700000000123456789", "1700000000133456789", "1700000000143456789"]),
        ("time (hh:mm:ss)", ["23:59:59.99", "00:00:00", "00:00:00,010"]),
        ("time", ["11:59:59.99 AM", "12:00:00 PM", "12:00:00.01 PM"]),
        ("time", ["59:59.99", "00:00.0", "00:00.01"]),
        ("time", ["0 days 00:00:00", "0 days 00:00:00.010000", "0 days 00:00:00.020000"]),
        ("time", ["2024-02-29T23:59:59.99Z", "2024-03-01T01:00:00+01:00", "2024-02-29 18:30:00.01-0530"]),
        ("time", ["31.12.2023 23:59:59,99", "01.01.2024 00:00:00", "01.01.2024 00:00:00,01"]),
        ("time", ["1/31/2024 23:59:59.99", "2/1/2024 0:00", "2/1/2024 0:00:00.01"]),
        ("time", ["01/02/2024 10:00:00", "01/02/2024 10:00:00.01", "01/02/2024 10:00:00.02"]),
    ] {
        let [a, b, c] = times;
        assert_eq!(bench.read(format!("{header};block.fx\n{a};0.0197\n{b};-1.234\n{c};1500\n"), &[]), clean(), "{a}");
    }
    let guessed = bench.load("time,block.x\n1700000000000000001,0\n1700000000000000002,0\n", &[]).unwrap();
    assert!(guessed.times() == [0.0, 1e-9] && guessed.warnings()[0].contains("nanoseconds"));
    assert_eq!(bench.load("time,block.x\n00:00:01.5,0\n00:01:00,0\n", &[]).unwrap().times(), [1.5, 60.0]);
}

#[test]
fn units_and_letter_case_are_those_of_the_quantity() {
    let bench = Bench::new();
    for (header, name, size) in [
        ("WÜRFEL.Q (°)", "Würfel.q", PI / 180.0),
        ("würfel.qd [RPM]", "Würfel.qd", PI / 30.0),
        ("Joint:würfel.qd / deg/s", "joint:Würfel.qd", PI / 180.0),
        ("rail.q_in", "rail.q", 0.0254),
        ("rail.qd {km/h}", "rail.qd", 1.0 / 3.6),
        ("block.vx (mm s⁻¹)", "block.vx", 1e-3),
        ("block.tx [N·mm]", "block.tx", 1e-3),
        ("block.tx [NM]", "block.tx", 1.0),
        ("block.tx (ft-lbf)", "block.tx", 1.355_817_948_331_400_4),
        ("Arm.ixx [g cm^2]", "Arm.ixx", 1e-7),
        ("tip+FLOOR.Friction (%)", "Tip+floor.friction", 0.01),
    ] {
        let (found, value) = bench.setting(header, "1");
        assert!(found == name && (value / size - 1.0).abs() < 1e-15, "{header}: {found} {value}");
    }
}

#[test]
fn a_labs_own_headers_are_mapped() {
    let (bench, rows) = (Bench::new(), "0,19.7,1\n10,-1234,2\n20,1.5e6,3\n");
    for (header, columns) in [
        ("t (ms),Load (mN),blok.x\n", &[("T", "time"), ("load", "block.fx"), ("blok.x", "")][..]),
        ("stamp,F[1],f[1]\n", &[("stamp", "time [ms]"), ("F[1]", "block.fx (mN)")]),
        ("t_ms,block.fx (V),n\n", &[("t_ms", "time"), ("block.fx", "block.fx [mN]")]),
        ("Rate,100\nt,F,F\nms,mN,N\n", &[("#1", "time"), ("#2", "block.fx")]),
        ("", &[("#1", "time [ms]"), ("#2", "block.fx [mN]")]),
    ] {
        assert_eq!(bench.read(format!("{header}{rows}"), columns), clean(), "{header}");
    }
    let refusal = |columns| bench.load("time,Pos,POS\n0,0,0\n1,1,1\n", columns).unwrap_err().to_string();
    assert!(refusal(&[("pos", "block.x")]).contains("a.csv:1: `pos` may be column 2 or 3"));
    assert!(refusal(&[("Pos", "cube.x")]).contains("there is no body or site `cube`"));
    assert!(bench.load(CLEAN, &[("Pos", "block.x")]).unwrap().warnings()[0].contains("no column `Pos`"));
}

#[test]
fn bad_recordings_are_named_with_their_line() {
    let bench = Bench::new();
    let error = Recording::load_all(&bench.1.model, [bench.0.0.path()]).unwrap_err();
    assert!(error.to_string().contains("holds no .csv"));
    for (text, words) in [
        ("", "a.csv: the file is empty"),
        ("time,blok.x\n0,0\n1,1\n", "a.csv:1: `blok.x`"),
        ("Run 1\ntime,block.z,Blok.x (mm)\n0,0,0\n1,1,1\n", "--column \"Blok.x (mm)=\""),
        ("time,block.z,block_x\n0,0,0\n1,1,1\n", "did you mean `block.x`"),
        ("time,pos\n0,0\n1,1\n", "a.csv:1: none of the columns `pos`"),
        ("Run 1\nt (s),block.x\n0,0\n1,1\n", "a.csv:2: the header has no column `time`; if it is `t (s)`"),
        ("\"time\n(s)\",block.x\n0,0\n1,x\n", "a.csv:4: `block.x`"),
        ("\"time,block.x\"\n\"0,0\"\n", "a.csv:1: the whole header is one cell"),
        ("0,0\n1,1\n", "--column \"#1=time\""),
        ("time,ARM.x\n0,0\n1,1\n", "a.csv:1: `ARM.x` may be `Arm.x` or `arm.x`"),
        ("time,block.x (deg)\n0,0\n1,1\n", "a.csv:1: `block.x (deg)`: `deg` cannot be converted to m"),
        ("time,block.x\ns,px\n0,0\n1,1\n", "a.csv:2: `block.x`: `px` is not a known unit"),
        ("time,block.x (mm)\ns,m\n0,0\n1,1\n", "a.csv:2: `block.x (mm)` is in `mm`"),
        ("time,block.fx (MN)\n0,0\n1,1\n", "`MN` is not a known unit"),
        ("time;block.x\n0;0\n1;1,234\n", "a.csv:3: `block.x`: `1,234` may be 1234 or 1.234"),
        ("time;block.x\n0;0,5\n1;1.234\n", "a.csv:3: `block.x`: `1.234` may be"),
        ("time,block.x\n01/02/2024 23:59:59,0\n01/03/2024 00:00:00,1\n", "a.csv:3: `time`: `01/03/2024 00:00:00` may"),
        ("time,block.x\n01/02/2024,0\n01/03/2024,1\n", "a.csv:2: `time`: `01/02/2024` is not a time"),
        ("time,block.x\n12:30,0\n12:31,1\n", "a.csv:2: `time`: `12:30` is not a time"),
        ("time,block.x\r\n0,0\r\n\r\n\r\noops,1\r\n", "a.csv:5: `time`: `oops`"),
        ("time,block.x\n#DIV/0!,0\n1,1\n2,2\n", "a.csv:2: `time`: `#DIV/0!`"),
        ("time,block.x\n0,0\n1,inf\n", "a.csv:3: `block.x`"),
        ("time,block.x\n0,0\n,1\n", "a.csv:3: `time`: the time is missing"),
        ("time,block.x\n0,0\n1,1,5\n", "a.csv:3: the header has 2 cells"),
        ("time,block.x\n0,0\n1\n", "a.csv:3: the header has 2 cells"),
        ("time,block.x,note\n0,0,\n1,1,\"ok\n2,2,\n", "a.csv:3: a quote opens here"),
        ("time,block.x\n0,0\ntime,block.x\n1,1\n", "a.csv:3: `time` is not a time, and more data follows"),
        ("time,block.x\n0,0\n1,1\n0.5,2\n", "a.csv:4: the time 0.5 does not come after 1"),
        ("time,block.x\n0,0\n", "two rows"),
        ("time,block.x,Block.X\n0,0,0\n1,1,1\n", "a.csv:1: the columns `block.x` and `Block.X` are the same quantity"),
        ("time,block.fx\n0,0\n1,1\n", "nothing is measured"),
        ("time,block.x,timestep\n0,0,1\n1,1,1\n", "`timestep` is fixed"),
        ("time,block.qw,block.qx,block.qy,block.qz\n0,1,0,0,0\n1,0,0,0,0\n", "a.csv:3: `block.qw`"),
        ("time,block.x\n0,0\n1e12,1\n", "in seconds"),
    ] {
        let unknowns = [Unknown::parse(&bench.1.model, "friction").unwrap()];
        let fit = bench.load(text, &[]).and_then(|own| identify(&bench.1, &[own], &unknowns, &FitOptions::default()));
        let message = fit.err().map_or_else(String::new, |error| error.to_string());
        assert!(message.contains(words), "{text}: {message}");
    }
}

#[test]
fn a_folder_gives_each_warning_once_and_flipped_quaternions_the_same_fit() {
    let folder = Folder::with(SCENE);
    let slide = |flips: bool| -> String {
        let row = |frame: u8| {
            let (time, sign) = (0.02 * f64::from(frame), if flips && frame % 3 == 1 { -1 } else { 1 });
            format!("{frame},{time},{},{sign},0,0,0\n", 2.0 * time - 0.15 * 9.81 * time * time)
        };
        format!("frame,time,pos,block.qw,block.qx,block.qy,block.qz\n{}", String::from_iter((0..20).map(row)))
    };
    fs::create_dir(folder.0.path().join("runs")).unwrap();
    let fit = |flips| {
        for name in ["runs/a.csv", "runs/b.TSV", "runs/c.txt"] {
            folder.write(name, slide(flips));
        }
        folder
            .write("runs/notes.txt", "Dry steel\n")
            .json("identify scene.xml runs --fit friction --column pos=block.x")
    };
    let (plain, flipped) = (fit(false), fit(true));
    let friction = |json: &serde_json::Value| json["parameters"]["friction"]["value"].as_f64().unwrap();
    assert!((friction(&plain) - 0.3).abs() < 1e-3 && (friction(&plain) - friction(&flipped)).abs() < 1e-9);
    let warnings = plain["warnings"].to_string();
    assert_eq!(warnings.matches("`frame`").count(), 1, "{warnings}");
    assert!(warnings.contains("a.csv:1 and 2 more files") && warnings.contains("notes.txt"), "{warnings}");
}

#[test]
fn controls_guesses_and_references_share_the_reader() {
    let folder = Folder::with(SCENE);
    folder.write("in.csv", "n;t (ms);Lift [kN]\n1;0;0,02\n2;100;0,02\n");
    let columns = "--column t=time --column lift=block.fz";
    let run = folder.json(&format!("simulate scene.xml --time 0.1 --of block.vz --controls in.csv {columns}"));
    assert!((run["final"]["block.vz"].as_f64().unwrap() - 1.019).abs() < 1e-9, "{run}");
    assert!(run["warnings"].to_string().contains("the column `n`"));
    assert_eq!(folder.call(&format!("simulate scene.xml {columns}")).0, 2);

    folder.write("goal.csv", "Time;Height;who\r0;100;me\r0,1;150;me\r").write(
        "task.toml",
        "scene = \"scene.xml\"\rtime = 0.1\r[controls]\r\"block.fz\" = { start = 20, knots = 2 }\r[[cost]]\r\
         reference = \"goal.csv\"\rcolumns = { Height = \"block.z [mm]\" }\rat = \"end\"\r",
    );
    let (_, out, errors) = folder.call(&format!("optimize task.toml --json --start-from in.csv {columns}"));
    let plan: serde_json::Value = serde_json::from_str(&out).expect(&errors);
    assert!(plan["cost"].as_f64().unwrap() < 1e-5, "{plan}");
    assert!(["`n`", "`who`"].iter().all(|name| plan["warnings"].to_string().contains(name)), "{plan}");
}
