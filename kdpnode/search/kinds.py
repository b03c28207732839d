"""The English words for kinds of place, and the OpenStreetMap tags that they mean.

A bare value counts under any key that can tell a kind, so the table also serves data that keeps
such values elsewhere, such as under `category`. A word that is missing here still finds the places
that have it as a value: the table adds synonyms, and stops `bank` from finding the Bank Café.
"""

from typing import NamedTuple

from kdpnode.schema.conditions import Condition, parse_condition

# Words and phrases, then the values, conditions and ~part of a name, any of which will do.
_TABLE = """
food, eat, eating, lunch, dinner: restaurant cafe fast_food food_court ice_cream
restaurant: restaurant
pizza, pizzeria: pizza ~pizz
cafe, coffee, coffee shop, coffeeshop: cafe coffee coffee_shop
fast food, takeaway, takeout: fast_food
ice cream, icecream, gelato: ice_cream
bar, pub, beer, drink: bar pub biergarten
nightclub, night club: nightclub
bakery, baker, bread: bakery pastry
vegan: vegan diet:vegan=yes|only
vegetarian: vegetarian vegan diet:vegetarian=yes|only diet:vegan=yes|only
halal: halal diet:halal=yes|only
kosher: kosher diet:kosher=yes|only
gluten free: diet:gluten_free=yes|only
shop, store, shopping: shop shop=*
grocery, grocer, grocery store, food shop, food store: supermarket convenience greengrocer grocery
supermarket: supermarket
convenience store, corner shop: convenience
mall, shopping centre, shopping center, shopping mall: mall shopping_centre
market, marketplace: marketplace
book, bookshop, bookstore, book shop, book store: books
clothes, clothing, fashion: clothes fashion boutique
liquor, liquor store, off licence, alcohol, wine shop: alcohol wine
flower, florist, flower shop: florist
hardware store, hardware, diy: hardware doityourself
hairdresser, barber, haircut, hair salon: hairdresser barber
laundry, laundromat, launderette: laundry
optician, glasses: optician
jeweller, jeweler, jewellery, jewelry: jewelry
bike shop, bicycle shop, bike repair: shop=bicycle bicycle_repair_station
pharmacy, chemist, drugstore, drug store, medicine: pharmacy
hospital: hospital
doctor, clinic, gp: doctors doctor clinic
dentist: dentist
vet, veterinarian: veterinary
defibrillator, aed: defibrillator
toilet, restroom, bathroom, wc, loo, lavatory, washroom: toilets toilets=yes
water, drinking water, water fountain: drinking_water water_point drinking_water=yes
atm, cash, cash machine, cashpoint: atm atm=yes
bank: bank
currency exchange, money exchange: bureau_de_change
post, post office: post_office
post box, postbox, mailbox, letterbox: post_box
police, police station: police
fire station: fire_station
embassy, consulate: embassy diplomatic
town hall, city hall: townhall
library: library
school: school
kindergarten, nursery, daycare, preschool: kindergarten childcare
university, college: university college
place of worship: place_of_worship
church: church chapel cathedral
mosque: mosque
temple: temple
synagogue: synagogue
hotel: hotel motel
hostel: hostel
accommodation, lodging: hotel motel hostel guest_house tourism=apartment
camping, campsite, campground: camp_site caravan_site
museum: museum
gallery, art gallery: gallery
sight, sightseeing, attraction: attraction museum viewpoint monument castle zoo
tourist information, tourist info: information=office|visitor_centre
cinema, movie, movie theater: cinema
theatre, theater: theatre
park: park
playground: playground
gym, fitness: fitness_centre fitness_station
pool, swimming, swimming pool: swimming_pool swimming water_park
fuel, gas, gas station, petrol, petrol station, filling station, diesel: fuel
charger, charging, charging station, ev charger, ev charging: charging_station
parking, car park, parking lot: parking
bike parking, bicycle parking: bicycle_parking
bike rental, bicycle rental, city bike, bike share: bicycle_rental
car rental, car hire: car_rental
car repair, mechanic: car_repair
car wash: car_wash
taxi, cab: taxi
bus, bus stop: bus_stop bus_station
bus station: bus_station
tram, tram stop, streetcar: tram_stop
metro, subway station, metro station, underground: subway_entrance station=subway
train, train station, railway station: train_station railway=station|halt
ferry: ferry_terminal
airport: aerodrome
bench: amenity=bench
bin, trash, trash can, rubbish, garbage: waste_basket waste_disposal
recycling: recycling
wifi, wi fi, wlan: internet_access=wlan|wifi|yes
wheelchair, accessible: wheelchair=yes
office: office=*
"""


class Kind(NamedTuple):
    values: tuple[str, ...]
    conditions: tuple[Condition, ...]
    in_name: str | None


def _read(table: str) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for line in table.strip().splitlines():
        phrases, rest = line.split(": ")
        meanings, _, in_name = rest.partition(" ~")
        values = tuple(meaning for meaning in meanings.split() if "=" not in meaning)
        conditions = tuple(parse_condition(each) for each in meanings.split() if "=" in each)
        kinds |= dict.fromkeys(phrases.split(", "), Kind(values, conditions, in_name or None))
    return kinds


KINDS = _read(_TABLE)
