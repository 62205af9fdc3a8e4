//! A small ext4 file system of a node's own, which can fill up and lose power.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::libc;
use quorate_model::Span;

use crate::system::{run_with, wait_until};

/// The image is sparse, and in memory.
const BYTES: u64 = 1 << 30;
/// `EXT4_IOC_SHUTDOWN`, and its flag `EXT4_GOING_FLAGS_NOLOGFLUSH`.
const SHUTDOWN: u32 = 0x8004_587d;
const WITHOUT_FLUSHING: u32 = 2;

pub struct Disk {
    image: PathBuf,
    folder: PathBuf,
}

impl Disk {
    pub fn create(name: &str, folder: &Path) -> Result<Disk> {
        let disk = Disk {
            image: format!("/run/{name}.img").into(),
            folder: folder.into(),
        };
        File::create(&disk.image)?.set_len(BYTES)?;
        let format = "mkfs.ext4 -q -m 0 -E lazy_itable_init=1,lazy_journal_init=1";
        run_with(format, &[disk.image.as_ref()])?;
        disk.mount()?;
        Ok(disk)
    }

    fn mount(&self) -> Result<()> {
        let paths = [self.image.as_ref(), self.folder.as_ref()];
        run_with("mount -o loop,noinit_itable", &paths)
    }

    /// The folder, once it is sure to be this disk and not the host's.
    fn root(&self) -> Result<File> {
        let (root, above) = (File::open(&self.folder)?, self.folder.join(".."));
        let mounted = root.metadata()?.dev() != above.metadata()?.dev();
        ensure!(mounted, "{} is not mounted", self.folder.display());
        Ok(root)
    }

    /// Stops the file system dead, with neither its cache nor its journal written, and recovers it.
    pub fn lose_power(&self) -> Result<()> {
        let root = self.root()?;
        // SAFETY: the descriptor is open, and this request reads one u32 through its pointer.
        Errno::result(unsafe { libc::ioctl(root.as_raw_fd(), SHUTDOWN as _, &WITHOUT_FLUSHING) })?;
        drop(root);
        // A dead node's watchdog and attempts may hold files here for a moment longer.
        let unmount = || run_with("umount", &[self.folder.as_ref()]).is_ok();
        let unmounted = wait_until(Span::seconds(30), Span(50), unmount);
        ensure!(unmounted, "{} stays busy", self.folder.display());
        self.mount()
    }

    /// Takes all the room but `left` bytes.
    pub fn fill(&self, left: u64) -> Result<()> {
        self.root()?;
        let filler = File::create(self.folder.join("filler"))?;
        // It keeps as much as it could get.
        nix::fcntl::posix_fallocate(&filler, 0, BYTES as i64).ok();
        Ok(filler.set_len(filler.metadata()?.len().saturating_sub(left))?)
    }

    pub fn free_space(&self) -> Result<()> {
        // After a power loss the filler may be gone already.
        fs::remove_file(self.folder.join("filler")).ok();
        Ok(self.root()?.sync_all()?)
    }
}
