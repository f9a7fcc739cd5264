//! Values on a socket between two parts of one build. The hooks are compiled without crates, so without serde.

use std::io::{self, Read, Write};

pub trait Wire: Sized {
    fn put(&self, out: &mut impl Write) -> io::Result<()>;
    fn get(input: &mut impl Read) -> io::Result<Self>;

    fn put_many(values: &[Self], out: &mut impl Write) -> io::Result<()> {
        values.iter().try_for_each(|value| value.put(out))
    }

    fn get_many(count: u64, input: &mut impl Read) -> io::Result<Vec<Self>> {
        (0..count).map(|_| Self::get(input)).collect()
    }

    /// Writes a whole message.
    fn send(&self, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        self.put(&mut out)?;
        out.flush()
    }
}

macro_rules! numbers {
    ($($number:ty { $($more:item)* })*) => {$(
        impl Wire for $number {
            fn put(&self, out: &mut impl Write) -> io::Result<()> {
                out.write_all(&self.to_le_bytes())
            }

            fn get(input: &mut impl Read) -> io::Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                input.read_exact(&mut bytes).map(|()| Self::from_le_bytes(bytes))
            }

            $($more)*
        }
    )*};
}

numbers! {
    u64 {}
    u32 {}
    u8 {
        fn put_many(values: &[Self], out: &mut impl Write) -> io::Result<()> {
            out.write_all(values)
        }

        fn get_many(count: u64, input: &mut impl Read) -> io::Result<Vec<Self>> {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(count as usize)?;
            let is_whole = input.take(count).read_to_end(&mut bytes)? as u64 == count;
            if is_whole { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        }
    }
}

impl Wire for bool {
    fn put(&self, out: &mut impl Write) -> io::Result<()> {
        u8::from(*self).put(out)
    }

    fn get(input: &mut impl Read) -> io::Result<Self> {
        Ok(u8::get(input)? != 0)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut impl Write) -> io::Result<()> {
        (self.len() as u64).put(out)?;
        T::put_many(self, out)
    }

    fn get(input: &mut impl Read) -> io::Result<Self> {
        T::get_many(u64::get(input)?, input)
    }
}

impl<T: Wire> Wire for [T; 3] {
    fn put(&self, out: &mut impl Write) -> io::Result<()> {
        T::put_many(self, out)
    }

    fn get(input: &mut impl Read) -> io::Result<Self> {
        Ok([T::get(input)?, T::get(input)?, T::get(input)?])
    }
}

impl Wire for String {
    fn put(&self, out: &mut impl Write) -> io::Result<()> {
        self.as_bytes().to_vec().put(out)
    }

    fn get(input: &mut impl Read) -> io::Result<Self> {
        Self::from_utf8(Vec::get(input)?).map_err(io::Error::other)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut impl Write) -> io::Result<()> {
        self.is_some().put(out)?;
        T::put_many(self.as_slice(), out)
    }

    fn get(input: &mut impl Read) -> io::Result<Self> {
        bool::get(input)?.then(|| T::get(input)).transpose()
    }
}

impl<T: Wire> Wire for Result<T, String> {
    fn put(&self, out: &mut impl Write) -> io::Result<()> {
        self.as_ref().err().cloned().put(out)?;
        self.iter().try_for_each(|value| value.put(out))
    }

    fn get(input: &mut impl Read) -> io::Result<Self> {
        Option::get(input)?.map_or_else(|| T::get(input).map(Ok), |error| Ok(Err(error)))
    }
}

/// Declares a structure or an enumeration that can be sent.
macro_rules! message {
    ($(#[$note:meta])* struct $name:ident { $($(#[$field_note:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$note])*
        pub struct $name { $($(#[$field_note])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
                $(self.$field.put(out)?;)*
                Ok(())
            }

            fn get(input: &mut impl std::io::Read) -> std::io::Result<Self> {
                Ok(Self { $($field: Wire::get(input)?,)* })
            }
        }
    };
    ($(#[$note:meta])* enum $name:ident { $($(#[$case_note:meta])* $case:ident $(($value:ident: $type:ty))?,)* }) => {
        $(#[$note])*
        pub enum $name { $($(#[$case_note])* $case $(($type))?,)* }

        impl Wire for $name {
            fn put(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
                match self {$(
                    Self::$case $(($value))? => {
                        stringify!($case).to_owned().put(out)?;
                        $($value.put(out)?;)?
                    }
                )*}
                Ok(())
            }

            fn get(input: &mut impl std::io::Read) -> std::io::Result<Self> {
                match String::get(input)?.as_str() {
                    $(stringify!($case) => Ok(Self::$case $((<$type>::get(input)?))?),)*
                    _ => Err(std::io::ErrorKind::InvalidData.into()),
                }
            }
        }
    };
}

pub(crate) use message;
