"""An RTSP camera for tests: a real mediamtx with a password, on loopback, fed by ffmpeg."""

import json
import signal
import socket
import subprocess
from pathlib import Path

from app.tools.simulator.froth import Froth, FrothRenderer
from tests.support import free_port, program, wait_for

USERNAME = "cam"
# It holds the characters that break a URL.
PASSWORD = "s3cr@t#Fr0th"
FRAME_RATE = 25
VELOCITY = (30.0, 100.0)

H264 = ["-c:v", "libx264", "-preset", "veryfast", "-bf", "0", "-g", "12", "-pix_fmt", "yuv420p"]


def ffmpeg(*arguments, **options):
    command = [program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    subprocess.run(command, check=True, **options)


def render_clip(path, size=(640, 480), seconds=4, froth=None, encoding=H264):
    """An H.264 clip of rendered froth, by default moving at VELOCITY."""
    renderer = FrothRenderer(*size, seed=1)
    froth = froth or Froth(velocity=VELOCITY)
    frames = (renderer.render(froth, 1 / FRAME_RATE) for _ in range(seconds * FRAME_RATE))
    raw = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", "{}x{}".format(*size), "-r", FRAME_RATE]
    ffmpeg(*raw, "-i", "-", *encoding, path, input=b"".join(frame.tobytes() for frame in frames))
    return path


def filtered_clip(clip, path, video_filter):
    ffmpeg("-i", clip, "-an", "-vf", video_filter, *H264, path)
    return path


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def end(process):
    if process is not None:
        process.kill()
        process.wait()


class RtspCamera:
    """Streams `clip` in a loop at `url` inside a `with` block."""

    def __init__(self, folder, clip, *, started=True):
        self.port = free_port()
        self.url = f"rtsp://127.0.0.1:{self.port}/froth"
        self.clip = clip
        self._started = started
        self._settings = Path(folder) / f"mediamtx-{self.port}.yml"
        self._log = self._settings.with_suffix(".log")
        self._server = self._feed = None

    def __enter__(self):
        if self._started:
            self.restore()
        return self

    def __exit__(self, *_):
        self.cut()

    def toml(self, camera="rougher1", password_env="CAMERA_PASSWORD"):
        """Its section of a plant file. Put PASSWORD in that environment variable."""
        return (
            f'[cameras.{camera}]\nsource = "{self.url}"\n'
            f'username = "{USERNAME}"\npassword_env = "{password_env}"\n'
        )

    def cut(self):
        """As if the camera lost power."""
        end(self._feed)
        end(self._server)
        self._server = self._feed = None

    def freeze(self):
        """Connections stay open, and nothing comes."""
        self._server.send_signal(signal.SIGSTOP)

    def thaw(self):
        """The same connections go on, with all that queued up meanwhile."""
        self._server.send_signal(signal.SIGCONT)

    def restore(self, clip=None, password=PASSWORD):
        """Start afresh, perhaps with another clip or password."""
        self.cut()
        self.clip = clip or self.clip
        self._settings.write_text(json.dumps(self._configuration(password)))
        with self._log.open("w") as log:
            command = [program("mediamtx"), self._settings]
            self._server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(lambda: listens(self.port), what="mediamtx to listen")
            loop = ["-re", "-stream_loop", "-1", "-i", self.clip, "-an", "-c:v", "copy"]
            publish = ["-f", "rtsp", "-rtsp_transport", "tcp", self.url]
            command = [program("ffmpeg"), "-nostdin", "-v", "quiet", *loop, *publish]
            self._feed = subprocess.Popen(command)
            wait_for(lambda: "is publishing" in self._log.read_text(), what="ffmpeg to publish")
        except BaseException:
            self.cut()
            raise

    def _configuration(self, password):
        others = ("rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback")
        return {
            **dict.fromkeys(others, False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "120s",
            "writeTimeout": "120s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USERNAME, "pass": password, "permissions": [{"action": "read"}]},
            ],
            "paths": {"froth": {}},
        }
