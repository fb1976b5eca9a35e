//! Listing, describing and opening devices.

use halvik_loader::DeviceUri;

use super::prelude::*;

pub(super) fn cases(s: &mut Topic<'_>) {
    s.case("the driver has a description of one line", |t| {
        let text = t.driver.description();
        check(!text.is_empty() && !text.contains('\n'), format!("one line, found {text:?}"))
    });
    s.case("every listed device has a name", |t| {
        check(t.driver.devices()?.iter().all(|it| !it.name.trim().is_empty()), "names")
    });
    s.case("the list of devices is the same each time", |t| {
        same(t.driver.devices()?, t.driver.devices()?)
    });
    s.case("an open device has a name, and the kind of its listing", |t| {
        let listed = t.driver.devices()?.get(t.uri.ordinal as usize).map(|it| it.kind);
        check(!t.device.info().name.trim().is_empty(), "a name")?;
        same(listed, Some(t.device.info().kind))
    });
    s.case("its formats are among those that its driver announces", |t| {
        let (announced, formats) = (t.driver.formats(), &t.device.info().formats);
        let within = formats.iter().all(|format| announced.contains(format));
        check(within, format!("{formats:?} to be among {announced:?}"))
    });
    s.case("its URI opens a separate device with the same abilities", |t| {
        same(t.device.uri().parse::<DeviceUri>()?, t.uri.clone())?;
        let other = &t.other()?.device;
        check(*other != t.device && t.device.clone() == t.device, "only clones to be equal")?;
        same(other.info(), t.device.info())
    });
    s.case("a device number past the last is refused", |t| {
        let count = t.driver.devices()?.len() as u32;
        fails(t.driver.open(count, &t.uri.options), &[])?;
        fails(t.driver.open(u32::MAX, &t.uri.options), &[]).map(drop)
    });
    s.case("an unknown option is refused", |t| {
        let options = [t.uri.options.clone(), vec![("no-such-option".into(), "1".into())]].concat();
        fails(t.driver.open(t.uri.ordinal, &options), &[]).map(drop)
    });
    s.case("an unknown query has no answer", |t| {
        same(t.device.query("no.such.category", "no_such_key"), None)?;
        same(t.device.query("", ""), None)
    });
    s.case("an unknown executable format is refused by name", |t| {
        let source = ExecutableSource::new("no-such-format", b"data");
        refused(t.device.load_executable(&source), Code::Incompatible, &["no-such-format"])
    });
    s.case("a device that was never used closes", |t| {
        let (fresh, interceptor) = t.intercepted()?;
        drop(fresh);
        check(interceptor.is_closed(), "the device to be closed when its last handle is dropped")
    });
    s.case("closing one device leaves another working", |t| {
        let (buffer, fresh) = (t.zeros(8)?, t.fresh()?);
        holds(&fresh.bytes(&[1; 8])?, &[1; 8])?;
        drop(fresh);
        t.run(|q, wait, done| q.fill(wait, done, &buffer, &[2]))?;
        holds(&buffer, &[2; 8])
    });
    s.case("devices open on several threads at once", |t| {
        on_threads(3, |n| holds(&t.fresh()?.bytes(&[n; 16])?, &[n; 16]))
    });
    s.case("a device closes on another thread than the one that opened it", |t| {
        let opened = thread::scope(|scope| scope.spawn(|| t.intercepted()).join());
        let (fresh, interceptor) = opened.map_err(|_| failure("opening panicked"))??;
        holds(&fresh.bytes(&[3; 4])?, &[3; 4])?;
        drop(fresh);
        eventually("the device to close", || interceptor.is_closed())
    });
}
