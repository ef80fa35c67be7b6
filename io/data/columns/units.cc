#include "scull/io/data/columns/units.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"

namespace scull {
namespace {

// Each has a space on either side.
constexpr std::string_view kUnits =
    " nm um mm cm dm m km in inch inches ft foot feet yd mi mile meter metre kilometer kilometre"
    " centimeter centimetre m2 cm2 km2 m3 cm3 sqm sqft ha acre ml cl dl l cc gal liter litre gallon"
    " ug mg g gr kg t oz lb gram kilo kilogram ton tonne ounce pound mol mmol ppm ppb"
    " ns us ms s sec min h hr d wk mo y yr second minute hour day week month year"
    " c f k deg degc degf degree celsius fahrenheit kelvin rad pa hpa kpa mpa bar mbar psi mmhg"
    " n kn j kj cal kcal w kw mw wh kwh mwh hp v mv kv a ma mah ohm hz khz mhz ghz db lux"
    " rpm bpm mph kph kmh mpg knot b kb mb gb tb byte px pc count point percent pct unit"
    " usd eur gbp jpy cny inr chf cad aud dollar euro cent"
    " mn bn thousand million billion lakh crore ";

// The last six are the signs for degrees, micro, a square, a cube, the euro and the pound.
constexpr std::string_view kSigns[] = {"%",      "$",      "^",      "\u00B0", "\u00B5",
                                       "\u00B2", "\u00B3", "\u20AC", "\u00A3"};

bool IsListed(std::string_view word) {
  const std::string spaced = std::string(" ").append(word).append(" ");
  return word.find(' ') == std::string_view::npos && kUnits.find(spaced) != std::string_view::npos;
}

}  // namespace

bool IsKnownUnit(std::string_view text) {
  const auto has = [&](std::string_view sign) { return text.find(sign) != std::string_view::npos; };
  if (std::ranges::any_of(kSigns, has)) return true;
  // Of a ratio such as mg/dl, the part after the last stroke decides.
  if (has("/")) text.remove_prefix(text.rfind('/') + 1);
  if (text.ends_with('.')) text.remove_suffix(1);
  const std::string word = absl::AsciiStrToLower(std::string(text));
  return IsListed(word) || (word.ends_with('s') && IsListed(word.substr(0, word.size() - 1)));
}

}  // namespace scull
