"""Opens the pages that `--html` writes in headless Chromium.

The command is $STICTION, or else target/release/stiction. The browser is the `chromium` on the PATH.
"""

import io
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from PIL import Image, ImageChops
from playwright.sync_api import Browser, Page, expect, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
STICTION = Path(os.environ.get("STICTION", ROOT / "target/release/stiction")).resolve()
SLIDE = ROOT / "examples/data/slide.xml"
STICKS, SLIPS = (0, 158, 115), (232, 89, 12)
HOSTILE = "</script><img src=x onerror=alert(1)><!--"
NO_WEBGL = """
    const real = HTMLCanvasElement.prototype.getContext;
    HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
        return kind === "2d" ? real.call(this, kind, ...rest) : null;
    };
"""

Opener = Callable[..., Page]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("the pages are tested only where `chromium` is on the PATH")
    flags = ["--disable-background-networking", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser: Browser, tmp_path: Path) -> Iterator[Opener]:
    """Runs the command and opens its page. Any error, dialog or request fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, offline=True)
    path = tmp_path / "page.html"
    troubles: list[str] = []

    def run(*arguments: object, status: int = 0, script: str = "") -> Page:
        done = subprocess.run([STICTION, *map(str, arguments), "--html", path], capture_output=True, check=False)
        assert done.returncode == status, done.stderr
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(str(error)))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url != path.as_uri() and troubles.append(request.url))
        page.add_init_script(script)
        page.goto(path.as_uri())
        page.wait_for_selector(".uplot")
        return page

    yield run
    context.close()
    assert troubles == []


def picture(page: Page, selector: str = ".stage canvas") -> Image.Image:
    """What a canvas itself holds, once the page has had time to draw."""
    pixels = page.locator(selector).first.evaluate("""async canvas => {
        for (let k = 0; k < 2; k++) await new Promise(requestAnimationFrame);
        const blob = await new Promise(done => canvas.toBlob(done));
        return Array.from(new Uint8Array(await blob.arrayBuffer()));
    }""")
    return Image.open(io.BytesIO(bytes(pixels))).convert("RGB")


def count(image: Image.Image, is_wanted: Callable[[tuple[int, int, int]], bool]) -> int:
    return sum(number for number, colour in image.getcolors(1 << 24) if is_wanted(colour))


def changed(before: Image.Image, after: Image.Image) -> int:
    return count(ImageChops.difference(before, after), lambda colour: max(colour) > 8)


def test_contacts_slip_and_then_stick(open_page: Opener) -> None:
    page = open_page("simulate", SLIDE, "--set", "block.vx=1", "--set", "friction=0.3")
    for frame, word, shown, absent in [("50", "slips", SLIPS, STICKS), ("400", "sticks", STICKS, SLIPS)]:
        page.locator("#scrub").fill(frame)
        image = picture(page)
        assert count(image, shown.__eq__) > 50
        assert count(image, absent.__eq__) == 0
        expect(page.locator(".pairs")).to_contain_text(word)
    page.locator("#contacts").uncheck()
    assert count(picture(page), STICKS.__eq__) == 0


def test_play_orbit_and_a_click_on_a_plot_change_the_view(open_page: Opener) -> None:
    page = open_page("simulate", SLIDE, "--set", "block.vx=2", "--time", "0.5")
    start = picture(page)
    assert changed(start, picture(page)) == 0
    page.locator("#play").click()
    expect(page.locator("#clock")).to_have_text("0.500 s", timeout=60_000)
    end = picture(page)
    assert changed(start, end) > 1000

    page.mouse.move(300, 400)
    page.mouse.down()
    page.mouse.move(420, 440)
    page.mouse.up()
    assert changed(end, picture(page)) > 10_000
    page.locator("#reset").click()
    assert changed(end, picture(page)) < 100

    page.locator(".u-over").first.click()
    assert float(page.locator("#clock").inner_text().split()[0]) == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize(
    "geom",
    [
        'type="plane" size="1 1 1"',
        'type="sphere" size="0.1"',
        'type="capsule" size="0.1 0.2"',
        'type="cylinder" size="0.1 0.2"',
        'type="ellipsoid" size="0.1 0.2 0.3"',
        'type="box" size="0.1 0.2 0.3"',
        'type="mesh" mesh="wedge"',
        'type="hfield" hfield="hill"',
    ],
)
def test_each_shape_is_drawn(open_page: Opener, tmp_path: Path, geom: str) -> None:
    scene = tmp_path / "scene.xml"
    scene.write_text(f"""<mujoco><asset><mesh name="wedge" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/>
        <hfield name="hill" nrow="3" ncol="3" size="1 1 0.5 0.1" elevation="0 0 0 0 1 0 0 0 0"/></asset>
        <worldbody><geom {geom} rgba="1 0 0 1"/></worldbody></mujoco>""")
    image = picture(open_page("simulate", scene, "--steps", "0"))
    assert count(image, lambda colour: colour[0] > 100 and max(colour[1:]) < 40) > 10_000


def test_names_stay_text(open_page: Opener, tmp_path: Path) -> None:
    scene = tmp_path / "<img src=x onerror=alert(1)>.xml"
    scene.write_text(re.sub('"block"|"sliding block"', quoteattr(HOSTILE), SLIDE.read_text()))
    page = open_page("simulate", scene, "--steps", "5")
    page.locator("#scrub").fill("5")
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator(".kind")).to_contain_text(scene.name)
    expect(page.locator(".pairs")).to_contain_text(HOSTILE)
    expect(page.locator(".u-legend").first).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)


def test_plots_work_without_webgl(open_page: Opener) -> None:
    page = open_page("simulate", SLIDE, "--set", "block.vx=2", "--of", "block.x", script=NO_WEBGL)
    expect(page.locator(".stage")).to_contain_text("needs WebGL")
    expect(page.locator("figcaption")).to_have_text(["block.x", "Energy"])
    assert count(picture(page, "figure canvas"), lambda colour: colour[2] > colour[0] + 100) > 200


def test_an_infeasible_plan_shows_its_controls_goals_and_cost(open_page: Opener, tmp_path: Path) -> None:
    shutil.copy(SLIDE, tmp_path)
    task = tmp_path / "task.toml"
    task.write_text("""
        scene = "slide.xml"
        time = 0.1
        controls = { "block.fx" = { min = -50.0, max = 50.0, knots = 2 } }
        cost = [{ of = "block.vx" }]
        constraint = [{ of = "block.x", min = 5.0 }]
    """)
    page = open_page("optimize", task, status=1)
    expect(page.locator(".verdict")).to_contain_text("Goal not met. Infeasible")
    expect(page.locator("figcaption")).to_have_text(
        ["Control block.fx", "block.x", "block.vx", "Energy", "Cost", "Largest violation"]
    )
    expect(page.locator("tbody tr", has_text="≥ 5")).to_contain_text("block.x")
    bounds = count(picture(page, "figure canvas"), lambda colour: colour[0] > colour[2] + 50)
    assert bounds > 200
    expect(page.locator("footer")).to_contain_text("Permission is hereby granted")


def test_a_fit_shows_each_recording_as_a_ghost(open_page: Opener, tmp_path: Path) -> None:
    folder = tmp_path / "data"
    folder.mkdir()
    for name, speed in [("slow", 1), ("<img src=x onerror=alert(1)>", 2)]:
        options = ["--set", f"block.vx={speed}", "--set", "friction=0.3", "--time", str(0.3 * speed), "--of", "block.x"]
        subprocess.run([STICTION, "simulate", SLIDE, *options, "--out", folder / f"{name}.csv"], check=True)
    page = open_page("identify", SLIDE, folder, "--fit", "friction=0.5")
    assert float(page.locator("tbody td").nth(1).inner_text()) == pytest.approx(0.3, abs=1e-3)
    fitted = ["Measured and fitted: block.x", "Residuals: block.x", "friction"]
    laws = ["floor+block: coefficient against slip", "floor+block: against one point's load, at rest"]
    expect(page.locator("figcaption")).to_have_text(fitted + laws)
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator(".verdict")).to_contain_text("can be trusted")
    expect(page.locator("#play")).to_be_in_viewport(ratio=1)
    for name in ["slow.csv", "onerror"]:
        page.locator("tr", has_text=name).click()
        expect(page.locator("option:checked", has_text=name)).to_have_count(1)
        expect(page.locator("#play")).to_be_in_viewport(ratio=1)
    expect(page.locator(".cue", has_text="sideways")).to_have_count(0)
    page.set_viewport_size({"width": 340, "height": 800})
    expect(page.locator(".cue", has_text="sideways").first).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 800})

    for name, end in [("slow.csv", "0.300 s"), ("<img src=x onerror=alert(1)>.csv", "0.600 s")]:
        page.locator("#recording").select_option(page.locator("option", has_text=name).get_attribute("value"))
        page.locator("#scrub").press("End")
        expect(page.locator("#clock")).to_have_text(end)
    with_ghost = picture(page)
    page.locator("#ghost").uncheck()
    assert changed(with_ghost, picture(page)) > 1000


def clock(page: Page) -> float:
    return float(page.locator("#clock").inner_text().split()[0])


def is_red(colour: tuple[int, int, int]) -> bool:
    return colour[0] > 80 and max(colour[1:]) < 40


def test_a_slip_of_two_steps_is_seen_and_found(open_page: Opener, tmp_path: Path) -> None:
    pushes = tmp_path / "pushes.csv"
    pushes.write_text("time,block.fx\n0,0\n3,100\n3.002,0\n")
    page = open_page("simulate", SLIDE, "--set", "block.mass=8", "--time", "4", "--controls", pushes)
    strips = picture(page, ".strips canvas")
    assert 9 <= count(strips, SLIPS.__eq__) < 60 and count(strips, STICKS.__eq__) > 2000
    page.locator("#next-slip").click()
    assert clock(page) == 3.002
    expect(page.locator(".pairs")).to_contain_text("slips")
    page.locator("#scrub").fill("0")
    over = page.locator(".strips .u-over")
    over.click(position={"x": 0.75 * over.bounding_box()["width"] + 4, "y": 20})
    assert clock(page) == 3.002


def test_plots_share_the_clock_and_the_zoom(open_page: Opener) -> None:
    page = open_page("simulate", SLIDE, "--set", "block.vx=2", "--set", "friction=0.1", "--of", "block.vx")
    page.locator("#scrub").fill("250")
    expect(page.locator(".u-legend").first.locator(".u-value")).to_have_text(["0.5", "1.5095"])

    def drag(plot: int, start: float, pixels: float) -> None:
        box = page.locator("figure .u-over").nth(plot).bounding_box()
        x, y = box["x"] + start * box["width"], box["y"] + 50
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + pixels, y, steps=2)
        page.mouse.up()

    drag(0, 0.2, 2)
    assert clock(page) == pytest.approx(0.2, abs=0.01)
    drag(0, 0.5, page.locator("figure .u-over").first.bounding_box()["width"] / 4)
    assert clock(page) == pytest.approx(0.2, abs=0.01)
    drag(1, 0.5, 0)
    assert clock(page) == pytest.approx(0.625, abs=0.01)
    page.locator("figure .u-over").first.dblclick()
    drag(1, 0.9, 0)
    assert clock(page) == pytest.approx(0.9, abs=0.01)


def test_the_view_fits_any_window_and_obeys_the_keys(open_page: Opener, tmp_path: Path) -> None:
    scene = tmp_path / "scene.xml"
    body = '<body><freejoint/><geom type="box" size="1 0.1 0.1" rgba="1 0 0 1"/></body>'
    scene.write_text(f'<mujoco><option gravity="0 0 0"/><worldbody>{body}</worldbody></mujoco>')
    page = open_page("simulate", scene, "--steps", "5")
    for width, height in [(300, 800), (920, 1400), (1280, 800)]:
        page.set_viewport_size({"width": width, "height": height})
        image = picture(page)
        assert count(image, is_red) == count(image.crop((3, 3, image.width - 3, image.height - 3)), is_red) > 500
    for key in ["ArrowLeft", "ArrowUp", "Shift+ArrowDown", "+"]:
        before, _ = image, page.locator(".stage canvas").press(key)
        assert changed(before, image := picture(page)) > 500
    page.locator("#follow").check()
    assert changed(image, picture(page)) == 0


@pytest.mark.parametrize("kind", ["xml", "urdf"])
def test_a_robot_is_drawn_as_it_looks_or_as_it_collides(open_page: Opener, tmp_path: Path, kind: str) -> None:
    shutil.copy(ROOT / "tests/fuzz/samples/part.dae", tmp_path)
    texts = {
        "xml": """<mujoco model="rover"><asset><mesh file="part.dae"/><material name="m" rgba="0 0 1 1"/></asset>
            <worldbody><geom type="mesh" mesh="part" material="m" contype="0" conaffinity="0" group="2"/>
            <geom size="0.5" group="3"/></worldbody></mujoco>""",
        "urdf": """<robot name="rover"><link name="a"><visual><geometry><mesh filename="part.dae"/></geometry></visual>
            <collision><geometry><sphere radius="0.5"/></geometry></collision></link></robot>""",
    }
    (tmp_path / f"robot.{kind}").write_text(texts[kind])
    page = open_page("simulate", tmp_path / f"robot.{kind}", "--steps", "0")
    expect(page.locator("h1")).to_have_text("rover")
    look = picture(page)
    page.locator("#collision").check()
    blue = [count(image, lambda own: own[2] > 80 and max(own[:2]) < 40) for image in (look, picture(page))]
    assert blue[0] > 10_000 and blue[1] < 500
