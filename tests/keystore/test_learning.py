"""Learning at each unlock: what it writes, what it leaves alone, and what cannot stop it."""

import resource
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from biokey import Keystore, Stretch, files
from biokey.ink.native import dumps
from biokey.keystore import format, repository
from tests.keystore.helpers import BIOKEY, create, ink, key, later, need, run, tree
from tests.keystore.killing import fork, wait


def learns_from(sample, keystore, **options):
    before = keystore.read_bytes()
    Keystore().unlock(sample, **options)
    return keystore.read_bytes() != before


def test_each_new_sample_teaches_once(keystore, tmp_path):
    made = create()
    assert not learns_from(ink(1), keystore)
    assert learns_from(later(1, 0), keystore)
    before = tree(tmp_path)
    assert key(Keystore().unlock(later(1, 0))) == key(made)
    assert tree(tmp_path) == before
    Keystore().unlock(ink(1)).change_passphrase("")
    assert not learns_from(later(1, 0), keystore)


def test_it_can_be_turned_off_for_a_call_or_for_good(keystore):
    made = create(learn=False)
    assert not learns_from(later(1, 0), keystore)
    assert learns_from(later(1, 0), keystore, learn=True)
    made.set_learning(True)
    assert Keystore().learns
    assert not learns_from(later(1, 1), keystore, learn=False)
    assert learns_from(later(1, 1), keystore)


def test_it_takes_one_stretch_and_leaves_the_vault_as_it_is(keystore, monkeypatch):
    create().put_secret("large", bytes(2**20))
    vault, calls, apply = format.parse(keystore.read_bytes()).vault, [], Stretch.apply
    monkeypatch.setattr(Stretch, "apply", lambda *given: calls.append(1) or apply(*given))
    assert learns_from(later(1, 0), keystore)
    assert (len(calls), format.parse(keystore.read_bytes()).vault) == (1, vault)


def test_unlocks_and_writes_at_once_lose_nothing(keystore):
    made, new = create(), [later(1, n) for n in range(6)]
    jobs = [lambda sample=sample: Keystore().unlock(sample) for sample in new]
    jobs += [lambda: made.put_secret("meanwhile", b""), made.store.rotate_device_secret]
    assert [wait(child) for child in [fork(job) for job in jobs]] == [0] * 8
    assert Keystore().secret_names == {"meanwhile"}
    assert not any(learns_from(sample, keystore) for sample in new)


def test_another_unlocks_learning_does_not_stop_a_change(keystore):
    create()
    unlocked = Keystore().unlock(later(1, 0))
    Keystore().unlock(later(1, 1))
    unlocked.rotate_root()
    assert not learns_from(later(1, 1), keystore)


def test_a_write_that_fails_does_not_fail_the_unlock(tmp_path):
    made, sample = create(), later(1, 0)
    before = tree(tmp_path)

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        unlocked = Keystore().unlock(sample)
        assert key(unlocked) == key(made)
        assert unlocked.public_key("x25519", "new") == made.keys.public_bytes("x25519", "new")
        assert "could not learn" in unlocked.store.notices[0]

    assert wait(fork(limited)) == 0
    assert tree(tmp_path) == before


def test_a_writer_that_hangs_does_not_fail_the_unlock(keystore, monkeypatch):
    made = create()
    monkeypatch.setattr(repository, "PATIENCE", 0.05)
    with files.lock_folder(str(keystore.parent)), ThreadPoolExecutor() as other_thread:
        assert key(other_thread.submit(Keystore().unlock, later(1, 0)).result()) == key(made)


@pytest.mark.parametrize("spoil", ["mount -o remount,ro data", "cat /dev/zero > data/filler"])
def test_on_a_read_only_or_full_disk(tmp_path, spoil):
    need("unshare")
    made, mount = create(), "mount -t tmpfs -o size=64k none data"
    if run("unshare", "-rm", "sh", "-c", mount).status:
        pytest.skip("this system lets no user mount a small file system")
    shutil.copytree("data", "before")
    (tmp_path / "new").write_text(dumps(later(1, 0)))
    script = f"""{mount} && cp before/* data || exit
        {spoil}
        {shlex.join(BIOKEY)} derive test --ink new && cmp before/keystore data/keystore"""
    assert run("unshare", "-rm", "sh", "-c", script).text == key(made).hex()
