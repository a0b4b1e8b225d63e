//! File permissions that hold for root too, as a security module's do.

/// While this lives, the calling thread's access to files goes by their modes, even if it is root.
pub struct WithoutFileRights(libc::uid_t);

impl WithoutFileRights {
    /// It changes nothing for an ordinary user.
    pub fn begin() -> Self {
        const NOBODY: libc::uid_t = 65534;
        // SAFETY: it has no pointer, and concerns this thread only.
        Self(unsafe { libc::setfsuid(NOBODY) } as libc::uid_t)
    }
}

impl Drop for WithoutFileRights {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::setfsuid(self.0) };
    }
}
