//! The text that names a device.

use std::fmt;
use std::str::FromStr;

use halvik_base::{Error, Result, ensure, error};

/// A device's name: `DRIVER[://ORDINAL][?KEY=VALUE&...]`, such as `local-task` or
/// `vulkan://1?shaders=naga`. The driver and the keys are read in any case.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceUri {
    /// The driver's name, in lower case.
    pub driver: String,
    /// The device's position in the driver's list; 0, the best, when the text gives none.
    pub ordinal: u32,
    /// The driver's own options, in order.
    pub options: Vec<(String, String)>,
}

impl FromStr for DeviceUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "expected DRIVER[://NUMBER][?KEY=VALUE&...], such as vulkan://0";
        let (device, options) = text.split_once('?').unwrap_or((text, ""));
        let (driver, ordinal) = device.split_once("://").unwrap_or((device, ""));
        let driver = driver.trim().to_ascii_lowercase();
        ensure!(
            !driver.is_empty() && !driver.contains([':', '/']),
            InvalidArgument,
            "{text:?} doesn't name a device; {FORM}"
        );
        let ordinal = match ordinal.trim().trim_end_matches('/') {
            "" => 0,
            number => number.parse().map_err(|_| {
                error!(InvalidArgument, "{number:?} in {text:?} is not a device number; {FORM}")
            })?,
        };
        let option = |option: &str| match option.split_once('=') {
            Some((key, value)) => Ok((key.trim().to_ascii_lowercase(), value.trim().to_owned())),
            None => {
                Err(error!(InvalidArgument, "option {option:?} in {text:?} has no value; {FORM}"))
            }
        };
        let options = options.split('&').filter(|it| !it.trim().is_empty()).map(option);
        Ok(Self { driver, ordinal, options: options.collect::<Result<_>>()? })
    }
}

impl fmt::Display for DeviceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.driver, self.ordinal)?;
        for (index, (key, value)) in self.options.iter().enumerate() {
            write!(f, "{}{key}={value}", if index == 0 { '?' } else { '&' })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::DeviceUri;

    #[test]
    fn every_spelling_of_a_device_reads_the_same() {
        for text in ["vulkan", " Vulkan ", "vulkan://", "VULKAN://0", "vulkan://0/", "vulkan?"] {
            assert_eq!(text.parse::<DeviceUri>().unwrap().to_string(), "vulkan://0", "{text}");
        }
        let uri: DeviceUri = "local-task://2?Workers=4&b=X=y".parse().unwrap();
        assert_eq!(uri.to_string(), "local-task://2?workers=4&b=X=y");
    }

    #[test]
    fn a_malformed_name_gives_the_form() {
        for text in ["", "://0", "vulkan:0", "vulkan://first", "vulkan://-1", "vulkan?naga"] {
            let error = text.parse::<DeviceUri>().unwrap_err();
            assert!(error.message().contains("DRIVER[://NUMBER]"), "{text}: {error}");
        }
    }
}
