from tests.keystore.conftest import (  # noqa: F401
    _ink_folder,
    _private_world,
    cli,
    device,
    keystore,
    machine,
)
