"""All that the model learns from: the same few sentences in each language, written for this sample."""

TEXTS = {
    "English": """
        The weather was good this morning, so we walked to the station and took the first train into the city.
        My neighbour has three children who would rather play outside than go to school.
        Could you please tell me where I can buy bread and a bottle of water? Thank you very much.
        We have been working on this question for a year, but nobody knows yet whether the answer is right.
        In the evening they eat together, read a book, and talk about everything that happened during the day.
    """,
    "German": """
        Heute Morgen war das Wetter schön, also gingen wir zum Bahnhof und nahmen den ersten Zug in die Stadt.
        Mein Nachbar hat drei Kinder, die lieber draußen spielen, als zur Schule zu gehen.
        Können Sie mir bitte sagen, wo ich Brot und eine Flasche Wasser kaufen kann? Vielen Dank.
        Wir arbeiten seit einem Jahr an dieser Frage, aber noch weiß niemand, ob die Antwort richtig ist.
        Am Abend essen sie zusammen, lesen ein Buch und sprechen über alles, was während des Tages geschehen ist.
    """,
    "French": """
        Il faisait beau ce matin, alors nous avons marché jusqu'à la gare et pris le premier train pour la ville.
        Mon voisin a trois enfants qui préfèrent jouer dehors plutôt que d'aller à l'école.
        Pourriez-vous me dire où je peux acheter du pain et une bouteille d'eau ? Merci beaucoup.
        Nous travaillons sur cette question depuis un an, mais personne ne sait encore si la réponse est juste.
        Le soir, ils mangent ensemble, lisent un livre et parlent de tout ce qui s'est passé dans la journée.
    """,
    "Spanish": """
        Esta mañana hacía buen tiempo, así que caminamos hasta la estación y tomamos el primer tren a la ciudad.
        Mi vecino tiene tres hijos que prefieren jugar fuera antes que ir a la escuela.
        ¿Podría decirme, por favor, dónde puedo comprar pan y una botella de agua? Muchas gracias.
        Llevamos un año trabajando en esta pregunta, pero nadie sabe todavía si la respuesta es correcta.
        Por la noche cenan juntos, leen un libro y hablan de todas las cosas que han pasado durante el día.
    """,
    "Italian": """
        Stamattina faceva bel tempo, così siamo andati alla stazione e abbiamo preso il primo treno per la città.
        Il mio vicino ha tre figli che preferiscono giocare fuori piuttosto che andare a scuola.
        Potrebbe dirmi, per favore, dove posso comprare del pane e una bottiglia d'acqua? Grazie mille.
        Lavoriamo a questa domanda da un anno, ma nessuno sa ancora se la risposta sia giusta.
        La sera mangiano insieme, leggono un libro e parlano di tutto quello che è successo durante il giorno.
    """,
    "Dutch": """
        Het was vanochtend mooi weer, dus liepen we naar het station en namen we de eerste trein naar de stad.
        Mijn buurman heeft drie kinderen die liever buiten spelen dan naar school gaan.
        Kunt u mij alstublieft zeggen waar ik brood en een fles water kan kopen? Hartelijk bedankt.
        Wij werken al een jaar aan deze vraag, maar niemand weet nog of het antwoord juist is.
        In de avond eten zij samen, lezen een boek en praten over alles wat er die dag is gebeurd.
    """,
}
