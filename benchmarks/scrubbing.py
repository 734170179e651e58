"""How long the viewer's player takes to answer its scrubber, in Chromium.

    python benchmarks/scrubbing.py VIDEO.mp4

The video is stored as it is and in other forms, each beside two series of 26 joints. A time runs
from the scrubber's event to the first painted frame with the new picture and the new values.
"""

import argparse
import io
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.table import Table
from viewer import viewer

from robotmem import RobotMemory, Video
from robotmem.formats.videos import as_video, read_video

SEEK = """(step) => new Promise((done) => {
  const [start, scrubber] = [performance.now(), document.querySelector(".scrubber input")];
  const watcher = new MutationObserver(() => {
    if (document.querySelector(".player [aria-busy=true]")) return;
    watcher.disconnect();
    const { alt, ariaLabel } = document.querySelector(".screen > *");
    const stop = () => done([performance.now() - start, alt ?? ariaLabel]);
    requestAnimationFrame(() => setTimeout(stop));
  });
  watcher.observe(document.body, { subtree: true, attributeFilter: ["aria-busy"] });
  scrubber.value = step;
  scrubber.dispatchEvent(new Event("input"));
})"""
LONG_FRAMES = 18_000


def with_usual_settings(frames, fps):
    """As FFmpeg's H.264 has them: a key frame in 250, and frames that build on later ones."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", round(fps), {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return Video(file.getvalue(), frames.shape, fps)


def looped(video):
    turns, file = -(-LONG_FRAMES // len(video)), io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        for turn in range(turns):
            with av.open(io.BytesIO(video.data)) as source:
                stream = source.streams.video[0]
                if not turn:
                    copy = container.add_stream_from_template(stream, opaque=True)
                shift = turn * round(len(video) / video.fps / stream.time_base)
                for packet in (each for each in source.demux(stream) if each.pts is not None):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = copy
                    container.mux(packet)
    return Video(file.getvalue(), (turns * len(video), *video.shape[1:]), video.fps)


def forms_of(video):
    frames = video[:300]
    sparse = with_usual_settings(frames, video.fps)
    return {
        "The video as it is": video,
        "The same, looped": looped(video),
        "H.264 without loss": as_video(frames, video.fps),
        "H.264, a key frame in 250": sparse,
        "That one, looped": looped(sparse),
        "An array of RGB frames": frames,
        "An array of depth frames": frames.sum(axis=3, dtype=np.uint16),
    }


def milliseconds(page, steps):
    taken = []
    for step in steps:
        duration, label = page.evaluate(SEEK, int(step))
        if label != f"Frame {step} of camera":
            raise SystemExit(f"Expected frame {step}, found {label}.")
        taken.append(duration)
    return "{:.0f} / {:.0f}".format(*np.percentile(taken, (50, 95)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--seeks", type=int, default=30)
    arguments = parser.parse_args()
    random, seeks = np.random.default_rng(0), arguments.seeks
    table = Table("Median / 95%, in ms", "Frames", "A random frame", "The next frame")
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        db, stored = f"{folder}/store.db", {}
        with RobotMemory(db, embedder=None) as memory:
            for name, camera in forms_of(read_video(arguments.video)).items():
                joints = random.normal(size=(len(camera), 26)).cumsum(axis=0).astype(np.float32)
                data = {"camera": camera, "state": joints, "action": joints}
                stored[name] = memory.save_perception(name, data=data)["memory_id"], len(camera)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1360, "height": 820})
        for name, (memory_id, count) in stored.items():
            with viewer(db) as address:
                page.goto(f"{address}#session?play={memory_id}")
                page.wait_for_selector("main[aria-busy=false] .screen")
                steps = 1 + random.choice(count - seeks - 1, seeks, replace=False)
                scattered = milliseconds(page, steps)
                onward = milliseconds(page, steps[-1] + 1 + np.arange(seeks))
                table.add_row(name, f"{count:,}", scattered, onward)
    Console().print(table)


if __name__ == "__main__":
    main()
