from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from entities.base.origin import Origin
from entities.capabilities.memory import index, memories
from entities.capabilities.memory.index import BLOCK_BITS, Index
from entities.capabilities.memory.memories import Memory
from entities.capabilities.memory.words import fold, terms
from entities.store.connecting import connect
from entities.store.schema import migrations

ANN = Origin("ann", "guest")
FOUND_BY = {
    "Zoë runs the Café Müller": ["zoe", "CAFE", "muller", "Cafe\u0301", "running"],
    "Die Straße ist gesperrt": ["STRASSE"],
    "İstanbul'da ılık bir gün": ["istanbul", "ILIK"],
    "Łukasz mieszka w Łodzi": ["lukasz"],
    "Ann has allergies to cats": ["allergic", "cat"],
    "Her AI work is in Go and C++": ["ai", "go", "c++"],
    "Моя кошка любит ёлку": ["КОШКИ", "елка"],
    "Η οδός Ερμού": ["ΟΔΟΣ", "ερμου"],
    "我的猫住在北京大学": ["北京", "猫", "大学在哪里"],
    "田中さんはコーヒーが好きです": ["田中", "ｺｰﾋｰ", "こーひー"],
    "친구는 서울에서 살아요": ["서울", "친구가"],
    "ฉันชอบกินข้าวผัดกุ้ง": ["ข้าวผัด", "กุ้ง"],
    "قَرَأَ أَحْمَدُ الْكِتَابَ عام ٢٠١٩": ["احمد", "كتاب", "والكتاب", "2019"],
    "דָּנָה קראה את הספר": ["דנה", "ספר"],
    "मुझे किताबें पसंद हैं": ["किताब"],
    "Nguyễn thích phở ở Đà Nẵng": ["nguyen", "pho", "da nang"],
    "ｗｉｆｉ密码是ab12": ["WiFi", "AB12"],
    "mail: bo@example.org 🐙": ["bo@example.org", "🐙"],
}


def declare(tx):
    tx.run("INSERT INTO entities (id, name, source, base_dir) VALUES ('ada', 'Ada', 'api', '')")


def keep(tx, *texts):
    return [memories.save(tx, "ada", text, ANN, shared=False, now=0) for text in texts]


def recall(tx, query, limit=5):
    return [m.text for m in memories.search(tx, "ada", query, memories.visible(tx, "ada", ANN), limit)]


@pytest.fixture
def tx(site):
    with site.store.transaction(write=True) as tx:
        if tx.dialect == "postgres":
            tx.run("SET LOCAL idle_in_transaction_session_timeout = 0")
        declare(tx)
        yield tx


@pytest.mark.on_both_stores
def test_every_script_is_found_however_it_is_typed(tx):
    keep(tx, *FOUND_BY)
    found = {query: recall(tx, query)[:1] for queries in FOUND_BY.values() for query in queries}
    assert found == {query: [text] for text, queries in FOUND_BY.items() for query in queries}


@pytest.mark.on_both_stores
def test_a_query_is_only_text(tx):
    keep(tx, "tea OR coffee", "100% cotton")
    assert recall(tx, 'tea" AND (NEAR* -') == ["tea OR coffee"]
    assert recall(tx, "%") == recall(tx, "'; DROP TABLE memories; --") == recall(tx, "\0\ud800") == []


def test_rare_words_phrases_and_short_texts_come_first(tx):
    keep(tx, *(f"the note number {n} is about the weather" for n in range(30)), "the key is under the mat")
    assert recall(tx, "where is the key") == ["the key is under the mat"]
    keep(tx, "a red car", "a car, red", "a red car " + "that goes on and on " * 100)
    assert recall(tx, "red car")[0] == "a red car"
    keep(tx, "he cares", "the cars")
    assert recall(tx, "cares")[0] == "he cares"


@pytest.mark.on_both_stores
def test_the_oldest_memory_is_found_by_common_words_alone(tx):
    texts = ["black tea", *(("black coffee", "green tea")[n % 2] for n in range(600))]
    spread = [Memory(n * 100 + 1, text, "ann", "ann", False, 0) for n, text in enumerate(texts)]
    assert spread[-1].id > 3 * BLOCK_BITS
    memories.insert(tx, "ada", spread)
    assert recall(tx, "tea, black")[0] == "black tea"


@pytest.mark.on_both_stores
def test_nothing_of_an_erased_memory_stays_in_the_index_and_its_id_is_not_used_again(tx):
    (memory,) = keep(tx, "the safe opens with 4711")
    memories.rewrite(tx, "ada", memory, None)
    assert tx.all("SELECT * FROM search_terms") == []
    assert tx.column("SELECT text FROM memories") == [None]
    assert keep(tx, "another")[0].id == memory.id + 1


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    store = connect(tmp_path_factory.mktemp("index"), None)
    with store.transaction(write=True) as tx:
        for sql in migrations("sqlite").values():
            tx.script(sql)
        declare(tx)
        yield tx
    store.disconnect()


NUMBERS = st.integers(0, 40) | st.integers(BLOCK_BITS - 3, BLOCK_BITS + 3)
WORDS = st.sets(st.sampled_from("abcdef"))


@settings(max_examples=60)
@given(st.dictionaries(NUMBERS, WORDS), WORDS, st.sets(NUMBERS), st.sets(NUMBERS))
def test_the_index_ranks_as_scoring_each_document_would(shared_store, documents, query, removed, hidden):
    shared_store.run("DELETE FROM search_terms")
    shelf = Index(shared_store, "ada", "test")
    shelf.add(documents)
    shelf.remove({number: documents[number] for number in removed & documents.keys()})
    seen = documents.keys() - hidden
    matches = {number: documents[number] & query for number in seen - removed if documents[number] & query}
    holders = Counter(word for words in matches.values() for word in words)
    scores = {
        n: sum(index._weight(holders[word], len(seen)) for word in words) for n, words in matches.items()
    }
    expected = sorted(scores.items(), key=lambda pair: (-pair[1], -pair[0]))
    assert list(shelf.best(sorted(query), sum(1 << number for number in seen))) == expected


@given(st.text(), st.text())
def test_a_text_keeps_its_terms_among_other_words(text, other):
    assert set(terms(text)) <= set(terms(f"{other} , {text} , {other}"))


@given(st.text(st.characters(categories=["L"], max_codepoint=0x52F)))
def test_case_makes_no_difference(text):
    assert fold(text.upper()) == fold(text.lower())
