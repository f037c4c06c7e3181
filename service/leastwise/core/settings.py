"""The service's settings. Each is read from LEASTWISE_ and its name in capitals."""

from pathlib import Path

import platformdirs
from pydantic import ByteSize, DirectoryPath, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from leastwise.core.work import GIB, Limits, cores, machine_memory

KEY_OFF = "off"
ROOT_PATH_PATTERN = r"(/[\w~-][\w.~-]*)*/?"


def default_store() -> str:
    return str(Path(platformdirs.user_data_dir("leastwise", appauthor=False), "models.db"))


class Settings(BaseSettings, Limits):
    """The limits on requests, and where and to whom the service is served."""

    model_config = SettingsConfigDict(
        env_prefix="LEASTWISE_", env_ignore_empty=True, str_strip_whitespace=True
    )

    store: str = Field(default_factory=default_store)
    store_bytes: ByteSize = Field(ByteSize(10 * GIB), gt=0)
    registry_bytes: ByteSize = Field(
        default_factory=lambda: ByteSize(min(GIB, machine_memory() // 8)), gt=0
    )

    api_key: str | None = Field(None, repr=False, pattern="^[ -~]+$")
    # Host names besides the loopback ones, separated by commas; "*" allows any.
    allowed_hosts: str = ""
    root_path: str = Field("", pattern=f"^{ROOT_PATH_PATTERN}$")
    stall_seconds: float = Field(30, gt=0)

    threads: int = Field(default_factory=lambda: max(4, 2 * cores()), gt=0)
    queue: int = Field(64, ge=0)
    job_seconds: float = Field(86_400, gt=0)  # that a job may wait, and is kept once it has ended
    access_log: bool = True

    data_root: DirectoryPath | None = None
    dask_url: str | None = None

    @property
    def required_key(self) -> str | None:
        return None if self.api_key == KEY_OFF else self.api_key
