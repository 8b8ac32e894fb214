use ledger::{account, amount, date};

#[test]
fn accounts() {
    assert_eq!(account::parse("expenses:food").unwrap(), ["expenses", "food"]);
    assert_eq!(account::parse("a::b").unwrap_err().to_string(), "`a::b` has an empty part");
}

#[test]
fn amounts() {
    assert_eq!(amount::parse("12.50").unwrap(), 1250);
    assert_eq!(amount::parse("").unwrap_err().to_string(), "the amount is missing");
}

#[test]
fn dates() {
    assert_eq!(date::parse("2026-03").unwrap(), (2026, 3));
    assert_eq!(date::parse("2026-13").unwrap_err().to_string(), "`2026-13` is not a month");
}
