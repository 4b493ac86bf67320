//! Who may talk to the server. It can move a robot, so another site's page may not.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

/// What a request has to show.
#[derive(Clone)]
pub(crate) enum Access {
    /// A loopback `Host`, which a rebound DNS name cannot give.
    Loopback,
    /// This bearer token, under any `Host`.
    Token(Arc<str>),
}

impl Access {
    /// Puts every route of `router` behind this check.
    pub fn guard(&self, router: axum::Router) -> axum::Router {
        router.layer(middleware::from_fn_with_state(self.clone(), admit))
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, at)| at == host);
        if !text(header::ORIGIN).is_none_or(is_own) {
            return Err((StatusCode::FORBIDDEN, "Origin: is another site"));
        }
        match self {
            Self::Loopback if is_loopback(host) => Ok(()),
            Self::Loopback => Err((StatusCode::FORBIDDEN, "Host: is not a loopback address")),
            Self::Token(token) => text(header::AUTHORIZATION)
                .and_then(|value| value.strip_prefix("Bearer "))
                .filter(|shown| shown.as_bytes().ct_eq(token.as_bytes()).into())
                .map(drop)
                .ok_or((StatusCode::UNAUTHORIZED, "Authorization: the token is missing or wrong")),
        }
    }
}

async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    match access.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(access: &Access, headers: &[(&'static str, &str)]) -> u16 {
        let pair = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let headers = headers.iter().map(pair).collect();
        access.check(&headers).map_or_else(|(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn without_a_token_only_loopback_hosts_pass() {
        for host in ["127.0.0.1:8700", "LocalHost:9", "[::1]:8700", "localhost"] {
            assert_eq!(status(&Access::Loopback, &[("host", host)]), 200, "{host}");
        }
        for host in ["site.example:8700", "127.0.0.1.site.example", "localhost.example", ""] {
            assert_eq!(status(&Access::Loopback, &[("host", host)]), 403, "{host}");
        }
    }

    #[test]
    fn only_the_servers_own_origin_passes() {
        let from =
            |origin| status(&Access::Loopback, &[("host", "localhost:8700"), ("origin", origin)]);
        assert_eq!(from("http://localhost:8700"), 200);
        for origin in ["http://localhost:3000", "https://site.example", "null", ""] {
            assert_eq!(from(origin), 403, "{origin}");
        }
    }

    #[test]
    fn a_token_is_needed_even_on_loopback() {
        let access = Access::Token("secret".into());
        let with = |value| status(&access, &[("host", "lab.example"), ("authorization", value)]);
        assert_eq!(with("Bearer secret"), 200);
        assert_eq!([with("Bearer secre"), with("Bearer "), with("secret")], [401; 3]);
        assert_eq!(status(&access, &[("host", "127.0.0.1")]), 401);
    }
}
